"""Only new or changed days are built."""

import os
import shutil

import pytest

from clicktide.schemas.base import DAY
from tests.features.shop import NOON, TODAY, Shop, event, price, text

DAYS = [-2, -1, 0]


def logs_with(**more):
    logs = {
        "impressions": [event("ann", "tea", NOON + day * DAY, clicked=1) for day in DAYS],
        "interactions": [event("bo", "tea", NOON - 3 * DAY)],
        "prices": [price("tea", NOON - 9 * DAY, 5.0)],
        "items": [{"item_id": "tea", "category": "drinks"}],
        "users": [{"user_id": "ann"}],
    }
    return {table: rows + more.get(table, []) for table, rows in logs.items()}


def built(shop):
    return [day.day - TODAY for day in shop.build() if day.built]


@pytest.fixture(scope="module")
def first_night(tmp_path_factory):
    folder = tmp_path_factory.mktemp("first_night")
    assert built(Shop(folder, logs_with())) == DAYS
    return folder


@pytest.fixture
def folder(first_night, tmp_path):
    return shutil.copytree(first_night, tmp_path / "shop")


def test_a_new_day_with_a_new_product_and_user_leaves_earlier_days_alone(folder):
    logs = logs_with(
        impressions=[event("al", "ale", NOON + DAY, clicked=0)],
        prices=[price("ale", (TODAY + 1) * DAY, 2.0), price("tea", (TODAY + 1) * DAY, 4.0)],
        items=[{"item_id": "ale", "category": "beer"}, {"item_id": "unsold", "category": "drinks"}],
        users=[{"user_id": "al"}],
    )
    shop = Shop(folder, logs)
    assert built(shop) == [1]
    assert built(shop) == []
    kept = shop.examples()
    shutil.rmtree(folder / "cache")
    assert text(kept) == text(shop.examples())


def test_a_late_event_under_the_same_path_and_time_rebuilds_from_its_day_on(folder):
    path = folder / "interactions/0.parquet"
    before = path.stat()
    logs = logs_with(interactions=[event("ann", "tea", NOON - DAY - 5)])
    shop = Shop(folder, logs)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert built(shop) == [-1, 0]
    _, same_day, next_day = shop.examples()
    assert same_day["recent_timestamps"] == next_day["history_timestamps"] == [NOON - DAY - 5]


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"logs": logs_with(impressions=[event("ann", "tea", NOON, clicked=1)])}, [0]),
        ({"logs": logs_with(prices=[price("tea", NOON - DAY, 4.0)])}, [-1, 0]),
        ({"logs": logs_with() | {"items": [{"item_id": "tea", "category": "herbs"}]}}, DAYS),
        ({"features": {"state_users": 1}}, DAYS),
        ({"timezone": "Europe/Paris"}, DAYS),
        ({"skip": {"skipped_days": [TODAY - 1]}}, [0]),
        ({"caen": {"width": 8}, "seed": 1}, []),
    ],
    ids=["duplicate", "price", "undated category", "features", "zone", "skipped day", "model"],
)
def test_a_change_rebuilds_the_days_that_it_reaches(folder, change, expected):
    assert built(Shop(folder, **{"logs": logs_with()} | change)) == expected


def test_a_day_whose_move_into_the_cache_broke_off_is_built_again(tmp_path, monkeypatch):
    def break_off(source, target):
        target.mkdir()
        raise OSError("no space left")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="no space"):
        patch.setattr(shutil, "move", break_off)
        Shop(tmp_path, logs_with()).build()
    shop = Shop(tmp_path, logs_with())
    assert built(shop) == DAYS
    assert len(shop.examples()) == len(DAYS)
