from pathlib import Path

import pyarrow.parquet as pq
import pytest
import tensorflow_data_validation as tfdv

from clicktide.pipeline.data_gate.measuring import LogTable
from clicktide.pipeline.data_gate.profiles import (
    PROFILES_FILE,
    SAMPLE_ROWS,
    SKETCH_ITEMS,
    read_profiles,
)
from clicktide.pipeline.data_gate.statistics import STATISTICS_FILE
from tests.data_gate.shop import MONDAY, Shop, new_item_ids, times_100


def load(shop):
    statistics = tfdv.load_statistics(str(shop.statistics / STATISTICS_FILE))
    return {dataset.name: dataset for dataset in statistics.datasets}


@pytest.fixture
def measured(monkeypatch):
    """The table and day of each profile that was not taken from the cache."""
    found, measure = [], LogTable.measure

    def recording(table, profiles):
        found.extend((profile.table, day - MONDAY) for day, profile in profiles.items())
        measure(table, profiles)

    monkeypatch.setattr(LogTable, "measure", recording)
    return found


def test_tfdv_opens_a_bounded_sample_with_exact_counts(tmp_path):
    shop = Shop(tmp_path, [100, 9000])
    shop.change("impressions", [1], lambda rows: rows.assign(price=[None, 2.0, 2.0] * 3000))
    shop.night()
    datasets = load(shop)
    assert set(datasets) == {f"2024-01-0{day}/{table}" for day in (1, 2) for table in shop.tables}
    assert datasets["2024-01-01/impressions"].num_examples == 100
    large = datasets["2024-01-02/impressions"]
    assert large.num_examples == SAMPLE_ROWS
    price = tfdv.get_feature_stats(large, tfdv.FeaturePath(["price"]))
    assert price.num_stats.mean == 2
    assert price.num_stats.common_stats.num_missing == pytest.approx(SAMPLE_ROWS / 3, rel=0.15)
    exact = {stat.name: stat.num for stat in price.custom_stats}
    assert exact == {"exact_rows": 9000, "exact_present": 6000}


def test_no_user_id_is_written(tmp_path):
    shop = Shop(tmp_path, [500] * 3)
    shop.tables["impressions"] = shop.tables["impressions"].assign(own_referrer="customer-1")
    shop.night()
    files = [p for p in tmp_path.rglob("*") if p.is_file() and shop.logs not in p.parents]
    assert len(files) > 5
    for path in files:
        parquet = path.suffix == ".parquet"
        assert "customer" not in repr(
            pq.read_table(path).to_pylist() if parquet else path.read_bytes()
        )


def test_row_order_changes_nothing(tmp_path):
    shops = [Shop(tmp_path / name, [5000] * 2) for name in "ab"]
    shops[1].tables = {
        n: rows.sample(frac=1, random_state=0) for n, rows in shops[1].tables.items()
    }
    assert shops[0].night() == shops[1].night()
    assert load(shops[0]) == load(shops[1])


def test_a_night_measures_only_new_and_changed_days(tmp_path, measured):
    shop = Shop(tmp_path, [300] * 6)
    shop.night(4)
    measured.clear()
    shop.change("impressions", [1], lambda rows: rows.assign(clicked=rows.clicked.to_numpy()[::-1]))
    shop.tables["interactions"] = shop.tables["interactions"][::-1]
    shop.night(5)
    assert sorted(measured) == [("impressions", 1), *((table, 5) for table in shop.tables)]


def test_the_cache_keeps_only_what_is_in_reach(tmp_path):
    shop = Shop(tmp_path, [50] * 40)
    shop.night(10)
    (shop.cache / "scratch" / "left-by-a-killed-run").touch()
    shop.night(39, window=2)
    [cached] = filter(Path.is_file, shop.cache.rglob("*"))
    assert {profile.day - MONDAY for profile in read_profiles(cached)} == set(range(10, 40))


def test_a_large_catalogue_is_sketched_and_still_judged(tmp_path):
    shop = Shop(tmp_path, [8000] * 7, items=20_000)
    shop.change("impressions", [4], times_100)
    shop.change("impressions", [5], new_item_ids)
    shop.night()
    assert shop.refused() == [4, 5]
    assert max(len(p.items) for p in read_profiles(shop.statistics / PROFILES_FILE)) == SKETCH_ITEMS


def test_a_day_of_identical_rows_is_counted(tmp_path):
    shop = Shop(tmp_path, [50])
    shop.change("impressions", [0], lambda rows: rows[rows.clicked == 1].iloc[[0] * 200_000])
    verdict = shop.night()[0]
    assert verdict.accepted and verdict.measures["impressions"] == 200_000
