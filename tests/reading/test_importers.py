"""Synthetic files in the layouts that the publishers ship."""

import datetime
import gzip
import io
import json

import openpyxl
import pytest

from clicktide.features.importers import import_dataset
from clicktide.features.reading import read_logs
from clicktide.schemas.base import DAY
from clicktide.schemas.config import load_config
from clicktide.schemas.errors import InputError
from tests.reading.test_formats import zipped

START = 978307200  # 2001-01-01
TIMES = [START + day * DAY for day in range(20)]


def imported(shop, name, file, content):
    shop.write(file, content)
    config = load_config(import_dataset(name, shop.folder / file.split("/")[0], shop.folder / "to"))
    read_logs(config, shop.folder / "clean")
    assert (config.split.train, config.split.eval) == (18 * DAY, 2 * DAY)
    assert shop.rows("interactions", "timestamp") == TIMES
    return set(shop.rows("interactions", "user_id", "item_id", "price"))


def lines(pattern):
    return "".join(pattern.format(time) + "\n" for time in TIMES)


def test_tafeng(shop):
    text = "\ufeffTRANSACTION_DT,CUSTOMER_ID,PRODUCT_SUBCLASS,PRODUCT_ID,AMOUNT,SALES_PRICE\r\n"
    text += "".join(f'"1/{day}/2001","007","11","042","2","31"\r\n' for day in range(1, 21))
    assert imported(shop, "tafeng", "t.zip", zipped(**{"t.csv": text})) == {("007", "042", 15.5)}
    assert shop.rows("items", "item_id", "category") == [("042", "11")]


def test_online_retail(shop):
    book, stream = openpyxl.Workbook(), io.BytesIO()
    book.active.append(
        ["InvoiceNo", "StockCode", "Quantity", "InvoiceDate", "UnitPrice", "CustomerID"]
    )
    for day in range(1, 21):
        book.active.append([day, 71053, 6, datetime.datetime(2001, 1, day), 2.5, 17850])
        book.active.append([f"C{day}", "85123A", -6, datetime.datetime(2001, 1, day), 2.5, None])
    book.save(stream)
    content = zipped(**{"Online Retail.xlsx": stream.getvalue()})
    assert imported(shop, "online-retail", "r.zip", content) == {("17850", "71053", 2.5)}


MOVIELENS = {
    "100k": {
        "u.data": lines("1\t2\t5\t{}"),
        "u.item": ('2|"Café (1995)|01-Jan-1995||url' + "|0" * 5 + "|1" * 14 + "\n").encode(
            "latin-1"
        ),
    },
    "1m": {
        "ratings.dat": lines("1::2::5::{}"),
        "movies.dat": "2::Café: II (1995)::Comedy|Drama\n".encode("latin-1"),
    },
    "latest": {
        "ratings.csv": "userId,movieId,rating,timestamp\r\n" + lines("1,2,4.5,{}\r"),
        "movies.csv": 'movieId,title,genres\n2,"Café, ""The"" (1995)",Comedy|Drama\n',
    },
}


@pytest.mark.parametrize("release", MOVIELENS)
@pytest.mark.parametrize("packed", [True, False])
def test_movielens(shop, release, packed):
    files = {f"ml/{name}": content for name, content in MOVIELENS[release].items()}
    for name, content in files.items():
        shop.write(name, content)
    file, content = ("ml.zip", zipped(**files)) if packed else ("ml/README", "text")
    assert imported(shop, "movielens", file, content) == {("1", "2", None)}
    assert shop.rows("items", "category") == ["Comedy"]


USER, ITEM = "A2SUAM1J3GNN3B", "0000013714"
OLD = {"reviewerID": USER, "asin": ITEM, "overall": 5.0, "helpful": [0, 0]}
NEW = {"user_id": USER, "asin": "B000000001", "parent_asin": ITEM, "rating": 5.0}
AMAZON = {
    "reviews_2014.json.gz": "\n".join(json.dumps({**OLD, "unixReviewTime": t}) for t in TIMES),
    "2023.jsonl.gz": "\n".join(json.dumps({**NEW, "timestamp": t * 1000 + 5}) for t in TIMES),
    "ratings_2014.csv": lines(f"{USER},{ITEM},5.0,{{}}"),
    "2018.csv": lines(f"{ITEM},{USER},5.0,{{}}"),
    "2023.csv.gz": "user_id,parent_asin,rating,timestamp\n" + lines(f"{USER},{ITEM},5.0,{{}}005"),
}


@pytest.mark.parametrize("file", AMAZON)
def test_amazon(shop, file):
    content = gzip.compress(AMAZON[file].encode()) if file.endswith(".gz") else AMAZON[file]
    assert imported(shop, "amazon", file, content) == {(USER, ITEM, None)}


@pytest.mark.parametrize("name", ["tafeng", "online-retail", "movielens", "amazon"])
def test_another_file_is_refused_by_name(shop, name):
    source = shop.folder / shop.write("other.csv", "a,b\n1,2\n")
    with pytest.raises(InputError, match=r"other\.csv"):
        import_dataset(name, source, shop.folder / "to")
    assert not list((shop.folder / "to").iterdir())


def test_an_existing_config_is_kept(shop):
    shop.write("to/clicktide.yaml", "mine")
    with pytest.raises(InputError, match="exists"):
        imported(shop, "amazon", "2018.csv", AMAZON["2018.csv"])
    assert (shop.folder / "to/clicktide.yaml").read_text() == "mine"
