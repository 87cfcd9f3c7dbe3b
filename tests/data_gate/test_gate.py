import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from tensorflow_metadata.proto.v0.anomalies_pb2 import Anomalies

from clicktide.features.reading import read_logs
from clicktide.pipeline.data_gate.gate import judge_days, quarantine, refused_days
from clicktide.pipeline.data_gate.statistics import compute_statistics
from clicktide.schemas.config import Config
from clicktide.schemas.data_gate import DataGate
from clicktide.schemas.errors import ClicktideError
from tests.data_gate.shop import MONDAY, Shop, a_tenth, causes, new_item_ids, no_clicks, times_100

WEEK = [1500] * 5 + [3000] * 2
ONLINE_RETAIL = Path(__file__).parents[3] / "shared/data/online-retail.csv.gz"

FAULTS = {
    "zero labels": ("impressions", no_clicks, "every label is 0"),
    "all clicked": ("impressions", lambda rows: rows.assign(clicked=1), "click rate is 100.00%"),
    "shown prices": ("impressions", times_100, "typically 100 times higher"),
    "paid prices": ("interactions", times_100, "typically 100 times higher"),
    "price log": ("prices", times_100, "typically 100 times higher"),
    "few impressions": ("impressions", a_tenth, "rows seem to be missing"),
    "no impressions": ("impressions", lambda rows: rows[:0], "has 0 impressions"),
    "few interactions": ("interactions", a_tenth, "rows seem to be missing"),
    "item ids": ("impressions", new_item_ids, "100% of the item ids in the impressions"),
    "user ids": ("interactions", lambda r: r.assign(user_id=r.user_id.str[9:]), "changed format"),
    "no users": ("impressions", lambda rows: rows.assign(user_id=None), "user_id is missing"),
    "schema": ("impressions", lambda rows: rows.assign(weight=-1.0), "break the schema. weight"),
}


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path, WEEK * 2)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_bad_day_is_refused_with_its_cause_until_it_is_repaired(shop, fault):
    table, damage, cause = FAULTS[fault]
    shop.change(table, [12], damage)
    verdict = shop.night(12)[12]
    assert cause in causes(verdict)
    assert verdict.prices_accepted == (table != "prices")
    written = shop.folder / "anomalies" / f"2024-01-13-{table}.pb"
    found = Anomalies.FromString(written.read_bytes()).anomaly_info.values()
    assert any(anomaly.description in causes(verdict) for anomaly in found)
    assert shop.night(13)[13].accepted
    assert shop.refused() == [12]
    shop.repair()
    shop.night()
    assert shop.refused() == []


def test_prices_that_are_put_right_the_next_day_are_no_jump(tmp_path):
    shop = Shop(tmp_path, WEEK, items=10)
    shop.change("prices", [4], times_100)
    shop.night()
    assert shop.refused() == [4]


def test_new_ids_in_every_table_keep_the_prices_out_too(shop):
    for table in shop.tables:
        shop.change(table, [10], new_item_ids)
    assert not shop.night()[10].prices_accepted
    assert shop.refused() == [10]


def test_an_own_column_that_empties_is_refused(shop):
    shop.tables["impressions"] = shop.tables["impressions"].assign(own_device="phone")
    shop.change("impressions", [9], lambda rows: rows.assign(own_device=None))
    assert "own_device is missing in 100%" in causes(shop.night()[9])


def test_missing_rows_are_seen_through_growth(tmp_path):
    shop = Shop(tmp_path, [int(500 * 1.08**day) for day in range(25)])
    shop.change("impressions", [24], a_tenth)
    shop.night()
    assert shop.refused() == [24]


HEALTHY = {
    "quiet weekends": [2000] * 5 + [300] * 2 + ([2000] * 5 + [300] * 2) * 2,
    "closed sundays": ([1500] * 6 + [0]) * 3,
    "one busy day": [1000] * 4 + [8000] + [1000] * 10,
    "a busy week": [800] * 14 + [5000] * 7 + [800] * 7,
    "decline": [int(4000 * 0.85**day) for day in range(21)],
    "a partial first day": [30] + [1500] * 8,
    "holidays": WEEK + [0] * 4 + WEEK,
    "tiny": np.random.default_rng(1).poisson(25, 40),
    "sparse": np.random.default_rng(1).geometric(0.25, 60) - 1,
    "empty": [0, 0],
}


@pytest.mark.parametrize("traffic", HEALTHY)
def test_healthy_traffic_passes(tmp_path, traffic):
    verdicts = Shop(tmp_path, HEALTHY[traffic]).night()
    assert [causes(verdict) for verdict in verdicts.values() if not verdict.accepted] == []
    assert not any("three days" in c.reason for v in verdicts.values() for c in v.checks)


def test_a_very_quiet_weekday_is_learned_from_its_first_week(tmp_path):
    shop = Shop(tmp_path, ([3000] * 6 + [100]) * 4)
    shop.night()
    assert shop.refused() == [6]


def test_a_sale_with_new_items_passes(shop):
    def sale(rows):
        return rows.assign(price=rows.price * 0.2, clicked=np.arange(len(rows)) % 5 < 2)

    for table in shop.tables:
        shop.change(table, [10], sale)
        shop.change(table, [10], lambda rows: pd.concat([rows, new_item_ids(rows[::2])]))
    shop.tables["impressions"] = shop.tables["impressions"].astype({"clicked": int})
    shop.night()
    assert shop.refused() == []


@pytest.mark.parametrize("days_without", [9, 14])
def test_impressions_may_start_late_or_never(shop, days_without):
    shop.change("impressions", range(days_without), lambda rows: rows[:0])
    assert all(verdict.accepted for verdict in shop.night().values())


@pytest.mark.parametrize("fault", ["shown prices", "price log", "few impressions", "item ids"])
def test_a_shift_of_three_days_is_the_new_reference(tmp_path, fault):
    table, change, _ = FAULTS[fault]
    shop = Shop(tmp_path, WEEK * 2, items=50)
    shop.change(table, range(8, 14), change)
    for night, refused in [(8, [8]), (9, [8, 9]), (10, []), (11, []), (13, [])]:
        verdicts = shop.night(night, window=2)
        assert shop.refused() == refused
    # A late change to the shift's first day does not undo it.
    shop.change("impressions", [8], lambda rows: rows[1:])
    verdicts = shop.night()
    assert shop.refused() == []
    assert any("new reference" in check.reason for check in verdicts[8].checks)


def test_the_return_from_a_shift_passes(shop):
    shop.change("impressions", [8, 9, 10], times_100)
    shop.night(11)
    assert shop.refused() == []


@pytest.mark.parametrize(
    ("fault", "days"),
    [("zero labels", [8, 9, 10, 11]), ("schema", [8, 9, 10, 11]), ("no users", [5, 8, 11])],
)
def test_what_is_never_a_shift(shop, fault, days):
    table, damage, _ = FAULTS[fault]
    shop.change(table, days, damage)
    shop.night()
    assert shop.refused() == days


def test_three_days_that_disagree_are_no_shift(shop):
    shop.change("impressions", [8, 9, 10], times_100)
    shop.change("impressions", [10], times_100)
    shop.night()
    assert shop.refused() == [8, 9, 10]


def test_verdicts_stand_as_the_window_slides_and_a_user_is_deleted(tmp_path):
    shop = Shop(tmp_path, [600] * 45)
    shop.change("impressions", [6], times_100)
    shop.night(6, window=3)
    shop.change("impressions", range(45), lambda rows: rows[rows.user_id != "customer-7"][1:])
    for night in (8, 9, 20, 44):
        shop.night(night, window=3)
        assert shop.refused() == [6]
    assert f'"{MONDAY + 7}"' not in shop.ledger.read_text()


def test_an_override_is_recorded_and_can_be_withdrawn(shop):
    shop.change("prices", [10], times_100)
    verdict = shop.night(accept=["2024-01-11"])[10]
    assert verdict.accepted and verdict.prices_accepted and causes(verdict)
    assert verdict.checks[-1].name == "override"
    assert shop.refused() == []
    shop.night()
    assert shop.refused() == [10]


def test_new_settings_judge_the_days_again(shop):
    shop.change("impressions", [10], a_tenth)
    assert not shop.night()[10].accepted
    assert shop.night(min_volume=0.05)[10].accepted


@pytest.mark.parametrize("rows", [150, 6000])
def test_a_day_held_by_the_model_gate_is_released_only_by_a_repair(tmp_path, rows):
    shop = Shop(tmp_path, [rows] * 5, users=20)
    shop.change("impressions", [3], lambda rows: rows.assign(clicked=np.roll(rows.clicked, 1)))
    assert shop.night()[3].accepted
    quarantine(shop.ledger, shop.logs, [MONDAY + 3], "The live model collapsed.")
    assert shop.refused() == [3]

    for table in ("impressions", "interactions"):
        shop.change(table, [3], lambda rows: rows[rows.user_id != "customer-7"])
        shop.change(table, [3], lambda r: pd.concat([r, r[:3].assign(nanos=1, clicked=1)]))
    assert causes(shop.night()[3]) == "The live model collapsed."
    assert shop.night(accept=["2024-01-04"])[3].accepted
    assert not shop.night()[3].accepted
    shop.repair()
    assert shop.night()[3].accepted
    assert shop.refused() == []


def test_a_damaged_ledger_is_explained(tmp_path):
    assert refused_days(tmp_path / "ledger.json") == []
    (tmp_path / "ledger.json").write_text("{")
    with pytest.raises(ClicktideError, match=r"ledger\.json is damaged"):
        refused_days(tmp_path / "ledger.json")


def test_reading_the_ledger_does_not_load_tensorflow():
    code = "import sys, clicktide.pipeline.data_gate.gate; sys.exit('tensorflow' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.skipif(not ONLINE_RETAIL.exists(), reason="needs the Online Retail data set")
def test_a_year_of_online_retail_passes_but_for_two_days(tmp_path):
    columns = {
        "user_id": "CustomerID",
        "item_id": "StockCode",
        "timestamp": "InvoiceDate",
        "price": "UnitPrice",
    }
    data = {"interactions": {"path": str(ONLINE_RETAIL), "columns": columns}}
    read_logs(Config(data=data, output=tmp_path), tmp_path / "logs")
    days = range(14_944, 15_318)  # 2010-12-01 to 2011-12-09
    compute_statistics(tmp_path / "logs", days, tmp_path / "statistics", tmp_path / "cache")
    verdicts = judge_days(tmp_path / "statistics", tmp_path / "ledger", DataGate(), tmp_path)
    assert sum(verdict.measures["interactions"] for verdict in verdicts) > 500_000
    assert sum(not verdict.accepted for verdict in verdicts) <= 2
