import datetime
import gzip
import io
import json
import os
import zipfile

import openpyxl
import pyarrow.parquet as pq
import pytest

from clicktide.features.reading import CleanLogs, input_fingerprint
from clicktide.schemas.errors import InputError
from clicktide.schemas.tables import TABLES

HEADER = "user_id,item_id,timestamp,clicked,price\n"
LINES = ["007,café,2024-03-01 09:15:00,1,12.5\n", ",1234567890123456789,2024-03-02 00:00:00,0,\n"]
CSV = HEADER + "".join(LINES)
EXPECTED = [
    (None, "1234567890123456789", 1709337600, 0, None),
    ("007", "café", 1709284500, 1, 12.5),
]
RECORDS = [
    {"user_id": "007", "item_id": "café", "timestamp": 1709284500, "clicked": True, "price": 12.5},
    {"clicked": False, "item_id": 1234567890123456789, "timestamp": "2024-03-02", "user_id": None},
]


def zipped(**members):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return stream.getvalue()


def workbook(*titles):
    book = openpyxl.Workbook()
    for title in titles:
        page = book.create_sheet(title)
        page.append(["Impressions, March"])
        page.append([])
        page.append(HEADER.strip().split(","))
        page.append(["007", "café", datetime.datetime(2024, 3, 1, 9, 15), True, 12.5])
        page.append([None, "1234567890123456789", datetime.date(2024, 3, 2), False])
    stream = io.BytesIO()
    book.save(stream)
    return stream.getvalue()


FORMS = {
    "plain.csv": CSV,
    "windows.csv": "\ufeff" + CSV.replace("\n", "\r\n"),
    "mixed line ends.csv": CSV.replace("\n", "\r\n", 2),
    "tabs.tsv": CSV.replace(",", "\t"),
    "utf16.txt": CSV.replace(",", "\t").encode("utf-16"),
    "german.csv": "Export, März\n\n" + CSV.replace(",", ";").replace(".", ","),
    "padded title.csv": "Export,,,,\n,,,,\n" + CSV + ",,,,\n\n  \n",
    "header spelling.csv": "User ID, ItemId ,TIMESTAMP,Clicked,Price\n" + "".join(LINES),
    "concatenated.csv": HEADER + LINES[0] + HEADER + LINES[1],
    "it's [1].csv": CSV.replace(",\n", ",NULL\n"),
    "packed.csv.gz": gzip.compress(CSV.encode()),
    "PACKED.CSV.GZ": gzip.compress(CSV.encode()),
    "packed.zip": zipped(**{"a.csv": CSV, "__MACOSX/._a.csv": "x", "README.txt": "x"}),
    "lines.jsonl": "\n\n".join(map(json.dumps, RECORDS)),
    "array.json": json.dumps(RECORDS, indent=2),
    "book.xlsx": workbook("March"),
}


def impressions(shop):
    return shop.rows("impressions", "user_id", "item_id", "timestamp", "clicked", "price")


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_rows(shop, name):
    logs = shop.read({"impressions": shop.write(name, FORMS[name])})
    assert impressions(shop) == EXPECTED
    assert (logs.rows["impressions"].read, logs.rejects) == (2, None)


@pytest.mark.parametrize(
    "text",
    [
        ",item_id,category\n0,a|1,x\n",
        ",item_id\n0,a|1\n",
        "item_id\na|1\n",
        "Items\n\nitem_id;category\na|1;x, y, z\n",
        "sep=;\nitem_id;category;\na|1;;\n",
    ],
)
def test_headers_of_narrow_files(shop, text):
    shop.read({"items": shop.write("items.csv", text)})
    assert shop.rows("items", "item_id") == ["a|1"]


def test_every_table_is_written_with_its_schema(shop):
    logs = shop.read({"impressions": shop.write("a.csv", CSV)})
    assert {path.stem: pq.read_schema(path) for path in logs.folder.iterdir()} == TABLES
    assert CleanLogs.model_validate_json(logs.model_dump_json()) == logs


@pytest.mark.parametrize("path", ["logs", "logs/*", "logs/**/part*"])
def test_partitioned_folder_of_mixed_formats(shop, path):
    shop.write("logs/_SUCCESS", "")
    shop.write("logs/_temporary/part-9.csv", "unfinished")
    shop.write("logs/clicked=0/part-1.csv", "")
    shop.write("logs/clicked=1/part-0.csv", HEADER.replace("clicked", "other") + LINES[0])
    row = {"item_id": [1234567890123456789], "timestamp": [datetime.datetime(2024, 3, 2)]}
    shop.write("logs/clicked=0/part-0.parquet", {**row, "user_id": [float("nan")]})
    shop.read({"impressions": path})
    assert impressions(shop) == EXPECTED


def test_a_float_file_does_not_round_another_files_ids(shop):
    shop.write("logs/1.parquet", {"item_id": [2**62 + 1], "timestamp": [1700000000]})
    shop.write("logs/2.parquet", {"item_id": [17.0], "timestamp": [1700000000]})
    shop.read({"interactions": "logs"})
    assert shop.rows("interactions", "item_id") == ["17", str(2**62 + 1)]


@pytest.mark.parametrize(
    ("name", "content", "key", "value"),
    [
        ("a.csv", CSV.encode("cp1252"), "encoding", "cp1252"),
        ("a.xlsx", workbook("March", "April"), "sheet", "April"),
        ("a.dump", CSV, "format", "csv"),
    ],
    ids=["encoding", "sheet", "format"],
)
def test_the_named_key_settles_an_open_file(shop, name, content, key, value):
    with pytest.raises(InputError, match=rf"{name}.*data\.impressions\.{key}"):
        shop.read({"impressions": shop.write(name, content)})
    shop.read({"impressions": {"path": name, key: value}})
    assert impressions(shop) == EXPECTED


REFUSED = {
    "cut.csv.gz": (gzip.compress(CSV.encode())[:-20], "cannot be read"),
    "cut.parquet": (b"PAR1 and no more", "not readable Parquet"),
    "cut.zip": (zipped(**{"a.csv": CSV})[:-30], "cannot be read"),
    "other.xlsx": (zipped(**{"a.csv": CSV}), "not a readable workbook"),
    "cut.json": (json.dumps(RECORDS)[:-9], "JSON"),
    "text.jsonl": ("not json\n", "not a JSON object"),
    "keyless.jsonl": ("{}\n", "cannot be used"),
    "empty.csv": ("", "has no rows"),
    "header.csv": (HEADER, "has no rows"),
    "headless.csv": ("".join(LINES), "data.impressions.columns.item_id"),
    "twice.csv": (CSV.replace("price", "Item ID"), "two columns named"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_unusable_files_are_refused_by_name(shop, name):
    content, cause = REFUSED[name]
    with pytest.raises(InputError, match=rf"(?s){name}.*{cause}"):
        shop.read({"impressions": shop.write(name, content)})


def test_one_file_without_the_user_column_is_not_taken_as_anonymous(shop):
    shop.write("logs/1.csv", CSV)
    shop.write("logs/2.csv", CSV.replace("user_id", "customer"))
    with pytest.raises(InputError, match=r"2\.csv lacks the column 'user_id'"):
        shop.read({"impressions": "logs"})


def test_fingerprint_sees_a_change_within_the_same_second(shop):
    path = shop.folder / shop.write("logs/a.csv", CSV)
    config, seen = shop.config({"impressions": "logs"}), set()
    for nanos, text in [(1, CSV), (1, CSV), (2, CSV), (2, CSV + LINES[0])]:
        path.write_text(text)
        os.utime(path, ns=(0, 1700000000 * 10**9 + nanos * 10**6))
        seen.add(input_fingerprint(config))
    assert len(seen) == 3


def test_urls_go_through_beams_file_systems(shop):
    from apache_beam.io.localfilesystem import LocalFileSystem

    class Bucket(LocalFileSystem):
        """The test's folder under a scheme of its own."""

        @classmethod
        def scheme(cls):
            return "logbucket"

        def _url_dirname(self, url):
            return url.rpartition("/")[0]

        def _list(self, url):
            for file in super()._list(url.removeprefix("logbucket://")):
                file.path = f"logbucket://{file.path}"
                yield file

        def exists(self, url):
            return super().exists(url.removeprefix("logbucket://"))

        def metadata(self, url):
            file = super().metadata(url.removeprefix("logbucket://"))
            file.path = url
            return file

        def open(self, url, *options, **named):
            return super().open(url.removeprefix("logbucket://"), *options, **named)

    shop.write("logs/_SUCCESS", "x")
    shop.write("logs/a.csv.gz", gzip.compress(CSV.encode()))
    for path in ("logs/", "logs/*.gz", "logs/a.csv.gz"):
        shop.read({"impressions": f"logbucket://{shop.folder}/{path}"})
        assert impressions(shop) == EXPECTED
    with pytest.raises(InputError, match="cannot list nowhere://"):
        shop.read({"impressions": "nowhere://logs"})
