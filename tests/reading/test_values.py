import datetime
import decimal

import pyarrow as pa
import pytest

from clicktide.schemas.errors import InputError

MOMENT = 1710421509  # 2024-03-14 13:05:09 UTC
WALL = datetime.datetime(2024, 3, 14, 13, 5, 9)


def test_text_ids_stay_apart(shop):
    ids = ["007", "7", "0", "1e5", "A.0", "9223372036854775809", "NA"]
    assert shop.column("item_id", ids) == ids


@pytest.mark.parametrize(
    "value", [17850, 17850.0, "17850.0", " 17850 ", decimal.Decimal("17850.00")]
)
def test_one_id_in_any_type(shop, value):
    assert shop.column("user_id", [value]) == ["17850"]


@pytest.mark.parametrize("ids", [[1.0, 1234567890123456789.0], ["1", "1.23457E+18"]])
def test_rounded_ids_are_rejected(shop, ids):
    assert shop.column("item_id", ids) == ["1"]
    assert "rounded" in next(iter(shop.logs.rows["interactions"].reasons))


def test_every_spelling_of_no_user_is_anonymous(shop):
    assert shop.column("user_id", ["", " ", "NULL", "nan", "\\N", "NA", None]) == [None] * 7


@pytest.mark.parametrize(
    "value",
    [
        *(MOMENT * 10**power for power in (0, 3, 6, 9)),
        *(float(MOMENT), str(MOMENT), f"{MOMENT}000", 20240314130509),
        *(WALL, WALL.replace(tzinfo=datetime.UTC), "2024-03-14 13:05:09", "2024/03/14 13:05:09"),
        *("2024-03-14T13:05:09Z", "2024-03-14 13:05:09 UTC", "2024-03-14T14:05:09+01:00"),
        *("2024-03-14 08:05:09 -0500", "2024-03-14 14:05:09 Europe/Paris"),
        *("3/14/2024 1:05:09 PM", "14/03/2024 13:05:09", "14.03.24 13:05:09"),
        *("14-Mar-2024 13:05:09", "March 14, 2024 1:05:09 PM"),
    ],
    ids=repr,
)
def test_forms_of_a_time(shop, value):
    assert shop.column("timestamp", [value]) == [MOMENT]


@pytest.mark.parametrize(
    "values",
    [
        [MOMENT * 10**9 + 123456789],
        [f"{MOMENT}.123456789"],
        ["2024-03-14T13:05:09.123456789Z"],
        pa.array([MOMENT * 10**9 + 123456789], pa.timestamp("ns", "UTC")),
    ],
)
def test_nanoseconds_survive(shop, values):
    shop.column("timestamp", values)
    assert shop.rows("interactions", "timestamp", "nanos") == [(MOMENT, 123456789)]


def test_times_in_float32_are_refused(shop):
    with pytest.raises(InputError, match="rounded by a 32-bit float"):
        shop.column("timestamp", pa.array([float(MOMENT)], pa.float32()))


def test_neighbouring_seconds_keep_their_gaps(shop):
    times = [1700000002, 1700000000, 1700000001]
    assert shop.column("timestamp", times) == times


@pytest.mark.parametrize(
    "value", ["2024-03-14 22:05:09", WALL.replace(hour=22), "2024-03-14T13:05:09Z"]
)
def test_the_zone_places_wall_times(shop, value):
    assert shop.column("timestamp", [value], timezone="Asia/Tokyo") == [MOMENT]


def test_days_begin_at_local_midnight_in_winter_and_summer(shop):
    times = ["2024-03-30T22:59Z", "2024-03-30T23:00Z", "2024-03-31T21:59Z", "2024-03-31T22:00Z"]
    shop.column("timestamp", times, timezone="Europe/Paris")
    assert shop.rows("interactions", "day") == [19812, 19813, 19813, 19814]


@pytest.mark.parametrize(
    ("values", "time_format", "first"),
    [
        (["01/02/2024", "02/02/2024"], "%d/%m/%Y", 1706745600),
        (["13/01/2024", "01/14/2024"], "%d/%m/%Y", 1705104000),
        (["24-01-15"], "%y-%m-%d", 1705276800),
        ([45323.5], "excel", 1706788800),
    ],
)
def test_ambiguous_times_name_their_key(shop, values, time_format, first):
    with pytest.raises(
        InputError, match=r"t\.parquet, column 'timestamp'.*interactions\.time_format"
    ):
        shop.column("timestamp", values)
    assert shop.column("timestamp", values, {"time_format": time_format})[0] == first


def test_one_date_settles_the_order_for_all(shop):
    assert shop.column("timestamp", ["01/02/2024", "13/02/2024"]) == [1706745600, 1707782400]


@pytest.mark.parametrize(
    "bad", ["soon", "2024-02-30", "infinity", "2024-03-14 13:05:09 CST", "1e300"]
)
def test_what_is_no_time_is_rejected(shop, bad):
    assert shop.column("timestamp", [str(MOMENT), bad]) == [MOMENT]


@pytest.mark.parametrize(
    "texts",
    [
        ["1234.5", "2000", "0.25"],
        ["$1,234.50", "2,000", ".25"],
        ["1.234,50 €", "2.000", "0,25"],
        ["1\u00a0234,5", "2 000", "2,5e-1"],
    ],
)
def test_forms_of_a_number(shop, texts):
    assert shop.column("price", texts) == [1234.5, 2000, 0.25]


def test_an_ambiguous_comma_names_its_key(shop):
    with pytest.raises(InputError, match=r"column 'price'.*1,250.*data\.interactions\.decimal"):
        shop.column("price", ["1,250", "7"])
    assert shop.column("price", ["1,250", "7"], {"decimal": ","}) == [1.25, 7]
    assert shop.column("price", ["1,250", "7"], {"decimal": "."}) == [1250, 7]


def test_prices_of_events(shop):
    assert shop.column("price", ["2", "0", "", "-1", "inf", "1e60", "cheap"]) == [2, None, None]


def test_labels(shop):
    labels = ["1", "1.0", "TRUE", "Yes", "0", "false", "no", "2", "0.5", ""]
    text = "item_id,timestamp,clicked\n" + "".join(f"a,1700000000,{x}\n" for x in labels)
    logs = shop.read({"impressions": shop.write("a.csv", text), "max_rejected": 1})
    assert shop.rows("impressions", "clicked") == [0, 0, 0, 1, 1, 1, 1]
    assert logs.rows["impressions"].rejected == 3
