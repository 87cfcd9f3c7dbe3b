"""What must not change a feature."""

import random

import pytest

from clicktide.features import days, examples
from clicktide.schemas.base import DAY, HOUR
from tests.features.shop import OWN_COLUMNS, TODAY, Shop, event, price, random_logs, text

FEATURES = {"history": 6, "state_users": 2, "columns": OWN_COLUMNS}
MOMENT = TODAY * DAY + 6 * HOUR


def test_row_order_files_shards_and_workers_change_nothing(tmp_path, monkeypatch):
    logs = random_logs(20)
    first = Shop(tmp_path / "first", logs, features=FEATURES)
    expected = text(first.examples())

    monkeypatch.setattr(days, "SHARD_ROWS", 7)
    monkeypatch.setattr(examples, "BATCH_ROWS", 3)
    shuffled = {table: random.Random(0).sample(rows, len(rows)) for table, rows in logs.items()}
    second = Shop(tmp_path / "second", shuffled, files=3, features=FEATURES)
    assert text(second.examples(workers=2)) == expected
    assert all(len(day.files) > 1 for day in second.build())
    assert text(second.examples("dmfp")) == text(first.examples("dmfp"))
    assert list(map(text, second.snapshot())) == list(map(text, first.snapshot()))
    assert second.index.day_digests == first.index.day_digests


def test_row_order_and_shards_change_no_sampled_negative(tmp_path, monkeypatch):
    rows = random_logs(21)["interactions"]
    expected = text(Shop(tmp_path / "first", {"interactions": rows}).examples())
    monkeypatch.setattr(days, "SHARD_ROWS", 30)
    second = Shop(tmp_path / "second", {"interactions": rows[::-1]}, files=2)
    assert text(second.examples()) == expected


@pytest.mark.parametrize(
    ("every", "without"), [(0, ()), ("6h", ("prices", "interactions")), (0, ("impressions",))]
)
def test_later_events_change_nothing(tmp_path, every, without):
    logs = {table: rows for table, rows in random_logs(22).items() if table not in without}
    for table in {"impressions", "interactions"} & set(logs):
        logs[table] += [event("ann", item, MOMENT, clicked=1) for item in ("tea", "7")]
    earlier = {
        table: [row for row in rows if row.get("timestamp", row.get("valid_from")) <= MOMENT]
        for table, rows in logs.items()
    }
    if "prices" in logs:
        logs["prices"] += [price("tea", MOMENT + 1, 1.0), price("!first", MOMENT + 1, 1.0)]

    def until_the_moment(name, logs):
        shop = Shop(tmp_path / name, logs, features={"snapshot_every": every})
        return text([e for e in shop.examples() if e["timestamp"][0] <= MOMENT])

    assert until_the_moment("all", logs) == until_the_moment("earlier", earlier)


def test_a_label_reaches_later_rows_only(tmp_path):
    """With derived interactions and exact snapshots, where a click is soonest a feature."""
    rows = random_logs(23)["impressions"]
    rows += [event("ann", "tea", MOMENT + gap, request_id="mine", clicked=0) for gap in (0, 1)]

    def features(name, rows):
        shop = Shop(tmp_path / name, {"impressions": rows}, features={"snapshot_every": 0})
        return text([e | {"clicked": []} for e in shop.examples() if e["request_id"] == ["mine"]])

    own, next_second = features("logged", rows)
    flipped = [r | {"clicked": 1 - r["clicked"]} if r["timestamp"] == MOMENT else r for r in rows]
    own_flipped, next_second_flipped = features("flipped", flipped)
    assert own == own_flipped
    assert next_second != next_second_flipped
