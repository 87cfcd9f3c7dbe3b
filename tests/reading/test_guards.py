import json

import pytest

from clicktide.features.reading import read_deletions
from clicktide.features.reading.rejects import DELETED
from clicktide.features.reading.strays import plausible_days
from clicktide.schemas.errors import InputError

HEADER = "user_id,item_id,timestamp,clicked\n"


def log(count=200, item="i{}"):
    return "".join(
        f"u{n % 10},{item.format(n % 20)},{1700000000 + n * 3600},{n % 2}\n" for n in range(count)
    )


def test_equal_impressions_are_all_kept(shop):
    text = HEADER + "u,a,1700000000,0\nu,a,1700000000,1\nu,a,1700000000,1\n"
    shop.read({"impressions": shop.write("a.csv", text)})
    assert shop.rows("impressions", "clicked") == [0, 1, 1]


def test_rejects_are_counted_and_kept_with_their_reason(shop):
    bad = f"u,,1700000000,1\nu,a,1700000000\nu,{'x' * 257},1700000000,1\n"
    logs = shop.read({"impressions": shop.write("a.csv", HEADER + bad + log())})
    rows = logs.rows["impressions"]
    assert (rows.read, rows.used, rows.rejected) == (203, 200, 3)
    kept = {row["reason"]: row for row in map(json.loads, logs.rejects.read_text().splitlines())}
    assert set(kept) == set(rows.reasons)
    assert kept["the line has fewer cells than the header"]["line"] == 3
    assert kept["item_id is missing"]["row"]["user_id"] == "u"
    assert kept["item_id is over 256 bytes long"]["file"].endswith("a.csv")
    assert shop.read({"impressions": shop.write("a.csv", HEADER + log())}).rejects is None


def test_too_many_rejects_stop_with_file_column_and_example(shop):
    text = HEADER.replace("clicked", "Label") + log(20) + "u,a,1700000000,maybe\n"
    source = {"path": shop.write("a.csv", text), "columns": {"clicked": "label"}}
    with pytest.raises(InputError, match=r"(?s)1 of 21.*max_rejected.*'Label'.*maybe.*a\.csv"):
        shop.read({"impressions": source})


@pytest.mark.parametrize("later", ["", 'u,"b",1700000000,1\n'])
def test_an_open_quote_does_not_swallow_rows_unseen(shop, later):
    text = HEADER + log() + 'u,"a,1700000000,1\n' + log() + later
    with pytest.raises(
        InputError, match=r"a\.csv, line 202: a quotation mark.*impressions\.quoted"
    ):
        shop.read({"impressions": shop.write("a.csv", text)})
    logs = shop.read({"impressions": {"path": "a.csv", "quoted": False}})
    assert logs.rows["impressions"].used == text.count("\n") - 1


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl"])
def test_an_overlong_row_is_rejected(shop, name):
    rows = [{"item_id": item, "timestamp": "1700000000"} for item in ("a", "x" * 2**21, "b")]
    lines = ["item_id,timestamp", *(",".join(row.values()) for row in rows)]
    text = "\n".join(lines if name == "a.csv" else map(json.dumps, rows))
    logs = shop.read({"interactions": shop.write(name, text), "max_rejected": 0.5})
    assert logs.rows["interactions"].reasons == {"the line is over 1 MiB": 1}
    assert shop.rows("interactions", "item_id") == ["a", "b"]


@pytest.mark.parametrize("stray", ["2190-01-01", "9999-12-31", "2024-01-20", "0", "1900-01-01"])
def test_one_stray_time_does_not_move_the_logs_ends(shop, stray):
    logs = shop.read({"impressions": shop.write("a.csv", f"{HEADER}{log()}u,i1,{stray},1\n")})
    times = shop.rows("impressions", "timestamp")
    assert (times[0], times[-1]) == (1700000000, 1700000000 + 199 * 3600)
    assert logs.rows["impressions"].rejected == 1


def test_a_sparse_log_of_decades_keeps_its_thin_ends():
    counts = {9600: 1, 10500: 1, 11000: 2} | dict.fromkeys(range(12000, 16000), 50) | {16004: 1}
    assert plausible_days(counts) == (9600, 16004)
    assert plausible_days(counts | {0: 30_000}) == (9600, 16004)


def test_the_first_day_after_a_closure_is_real():
    assert plausible_days(dict.fromkeys(range(19000, 19365), 1000) | {19400: 600})[1] == 19400


def test_tables_whose_ids_do_not_match_stop_the_run(shop):
    items = "item_id\n" + "".join(f"{n}\n" for n in range(20))
    data = {
        "impressions": shop.write("a.csv", HEADER + log(item="{:03}")),
        "items": shop.write("items.csv", items),
    }
    with pytest.raises(
        InputError, match=r"items\.csv, column item_id.*leading zeros.*min_id_match"
    ):
        shop.read(data)
    assert "leading zeros" in shop.read({**data, "min_id_match": 0}).notes[0]


def test_a_small_price_log_of_known_items_is_fine(shop):
    data = {
        "impressions": shop.write("a.csv", HEADER + log()),
        "prices": shop.write("p.csv", "item_id,timestamp,price\ni1,1700000000,5\n"),
    }
    assert shop.read(data).matches[0].share == 1 / 20


def test_prices_dated_after_every_event_are_noted(shop):
    data = {
        "impressions": shop.write("a.csv", HEADER + log()),
        "prices": shop.write("p.csv", "item_id,timestamp,price\ni1,2025-01-01,5\n"),
    }
    assert any("after the last event" in note for note in shop.read(data).notes)


def test_an_empty_export_stops_and_an_empty_table_is_noted(shop):
    with pytest.raises(InputError, match=r"i\.csv has no rows of items"):
        shop.read({"items": shop.write("i.csv", "")})
    assert "has no rows" in shop.read({"items": shop.write("i.csv", "item_id\n")}).notes[0]


def test_deleted_users_leave_no_trace(shop):
    bad = "17.0,i1,never,1\n17,i1\nu1,i1,never,1\n"
    data = {
        "impressions": shop.write("a.csv", HEADER + log() + "17,i1,1700000000,1\n" * 50 + bad),
        "users": shop.write("u.csv", "user_id\n17\nu1\n"),
        "deletions": shop.write("d.parquet", {"user_id": [17, 17, 5]}),
    }
    logs = shop.read(data)
    assert logs.rows["impressions"].reasons[DELETED] == 51
    assert "17" not in shop.rows("impressions", "user_id")
    assert shop.rows("users", "user_id") == ["u1"]
    kept = [json.loads(line)["row"] for line in logs.rejects.read_text().splitlines()]
    assert [row["user_id"] for row in kept if row] == ["u1"]
    assert read_deletions(shop.config(data)) == ["17", "5"]


def test_deletions_may_be_empty_but_not_unreadable(shop):
    assert read_deletions(shop.config({})) == []
    for empty in ("", "user_id\n"):
        assert read_deletions(shop.config({"deletions": shop.write("d.csv", empty)})) == []
    text = "user_id\n" + "u\n" * 500 + "1.2E+18\n"
    with pytest.raises(InputError, match="rounded"):
        read_deletions(shop.config({"deletions": shop.write("d.csv", text)}))
