"""Single rules and known pitfalls, with expected values written out."""

import random
from collections import Counter

import pyarrow.parquet as pq
import pytest

from clicktide.features.snapshot import write_id_counts
from clicktide.schemas.base import DAY
from tests.features.shop import NOON, TODAY, Shop, event, price

MIDNIGHT = TODAY * DAY
EXACT = {"snapshot_every": 0}


def shown(user, item, timestamp, clicked=0, **others):
    return event(user, item, timestamp, clicked=clicked, **others)


def column(examples, name):
    return [example[name] for example in examples]


def test_events_a_second_apart_keep_their_order_and_gaps(tmp_path):
    start = 1_700_000_000
    logs = {
        "impressions": [shown("ann", "tea", start + gap, 1) for gap in (2, 0, 3, 1)],
        "prices": [price("tea", start + 1, 8.0), price("tea", start - 1, 10.0)],
    }
    examples = Shop(tmp_path, logs, features=EXACT).examples()
    assert column(examples, "price") == [[10], [8], [8], [8]]
    assert examples[-1]["history_timestamps"] == [start, start + 1, start + 2]
    assert examples[-1]["state_starts"] == [start - 1, start + 1]
    assert examples[-1]["state_user_counts"] == [1, 2]


def test_rows_of_one_user_item_and_second_are_all_kept(tmp_path):
    shop = Shop(tmp_path, {"impressions": [shown("ann", "tea", NOON, n) for n in (1, 0, 1)]})
    assert column(shop.examples(), "clicked") == [[0], [1], [1]]
    assert shop.logs.rows["impressions"].read == shop.logs.rows["impressions"].used == 3


def test_a_price_applies_only_once_it_is_recorded(tmp_path):
    logs = {
        "impressions": [shown("ann", "tea", NOON + gap) for gap in (200, 300, 301)],
        "prices": [
            price("tea", NOON, 10.0, recorded_at=NOON),
            price("tea", NOON + 100, 8.0, recorded_at=NOON + 300),
        ],
    }
    examples = Shop(tmp_path, logs, features=EXACT).examples()
    assert column(examples, "price") == [[10], [8], [8]]
    assert column(examples, "state_prices") == [[10], [10], [10, 8]]


def test_small_moves_add_up_and_a_move_of_the_threshold_counts(tmp_path):
    values = [10.0, 10.06, 10.09, 10.1, 10.15, 10.0, 9.99]
    logs = {
        "impressions": [shown("ann", "tea", NOON)],
        "prices": [price("tea", MIDNIGHT - 100 + n, value) for n, value in enumerate(values)],
    }
    (example,) = Shop(tmp_path, logs).examples()
    assert example["state_prices"] == pytest.approx([10.0, 10.1, 9.99])
    assert example["state_reference_prices"] == pytest.approx([10.0, 10.1, 10.1])


def test_a_hot_item_stays_within_its_caps_and_anonymous_rows_share_no_history(tmp_path):
    def row(number, start):
        user = f"u{number % 11}" if number % 5 else None
        return shown(user, "hot" if number % 2 else f"i{number % 40}", start + number, 1)

    rows = [row(n, MIDNIGHT - DAY) for n in range(20_000)] + [row(n, NOON) for n in range(40)]
    examples = Shop(tmp_path, {"impressions": rows}, range(TODAY, TODAY + 1)).examples()
    anonymous = [e for e in examples if e["user_id"] == [""]]
    assert len(anonymous) == 8
    assert not any(e["history_item_ids"] or e["recent_item_ids"] for e in anonymous)
    assert {len(e["history_item_ids"]) for e in examples} == {0, 200}
    hot = examples[1]
    assert (hot["state_interactions"], hot["state_user_counts"]) == ([10_000], [50])
    assert "" not in hot["state_user_ids"]


def test_ids_are_text_and_are_counted_in_the_training_days_only(tmp_path):
    ids = ["0", "007", "7"]
    rows = [event(name, name, NOON + day * DAY) for day in (-1, 0) for name in ids]
    logs = {
        "interactions": [*rows, event(None, "7", NOON - DAY), event("new", "new", NOON)],
        "items": [{"item_id": name, "category": "all"} for name in ids],
    }
    shop = Shop(tmp_path, logs)
    today = shop.examples("dmfp")[4:]
    assert column(today, "history_item_ids") == [["0"], ["007"], ["7"], []]
    write_id_counts(shop.index, "interactions", range(TODAY - 1, TODAY), tmp_path / "ids.parquet")
    counts = {tuple(row.values()) for row in pq.read_table(tmp_path / "ids.parquet").to_pylist()}
    assert counts == {
        *(("user", name, 1) for name in ids),
        *(("item", name, count) for name, count in zip(ids, (1, 1, 2), strict=True)),
        ("category", "all", 4),
    }


def test_ties_follow_neither_ids_nor_rows_and_do_not_see_each_other(tmp_path):
    rng = random.Random(0)
    rows = [
        event(f"u{user}", f"i{item}", NOON)
        for user in range(60)
        for item in sorted(rng.sample(range(10, 40), 10))
    ]
    shop = Shop(tmp_path, {"interactions": rows})
    assert not any(e["history_item_ids"] or e["recent_item_ids"] for e in shop.examples("dmfp"))
    histories = column(shop.snapshot()[0][1:], "history_item_ids")
    rises = [history[n] < history[n + 1] for history in histories for n in range(9)]
    assert 0.44 < sum(rises) / len(rises) < 0.56


def test_negatives_are_drawn_by_earlier_popularity(tmp_path):
    earlier = {"common": 60, "rare": 20, "bought": 20}
    rows = [event(None, item, MIDNIGHT - 1) for item, n in earlier.items() for _ in range(n)]
    rows += [event(None, "stale", MIDNIGHT - 30 * DAY - 1), event("ann", "stale", NOON)]
    rows += [event(f"u{n}", item, MIDNIGHT) for n in range(100) for item in ("bought", "new")]
    shop = Shop(tmp_path, {"interactions": rows}, range(TODAY - 1, TODAY + 1))
    yesterday, today = shop.build()
    assert (yesterday.rows, yesterday.left_out, today.left_out) == (0, 100, 101)
    counts = Counter((e["item_id"][0], e["clicked"][0]) for e in shop.examples())
    assert counts.pop(("bought", 1)) == 100
    # Of 500 draws, those of the positive itself are dropped.
    assert counts == pytest.approx({("common", 0): 300, ("rare", 0): 100}, abs=35)


@pytest.mark.parametrize("table", ["impressions", "items", "users", "prices"])
def test_own_columns_may_have_the_names_that_the_queries_use(tmp_path, table):
    names = ["t", "id", "code", "count", "start", "stop", "time", "keys", "hash", "user", "order"]

    def build(value):
        logs = {
            "impressions": [shown("ann", "tea", NOON, 1)],
            "items": [{"item_id": "tea"}],
            "users": [{"user_id": "ann"}],
            "prices": [price("tea", NOON - DAY, 1.0)],
        }
        logs[table][0] |= dict.fromkeys(names, 1) | {"order": value}
        scope = {"impressions": "request", "items": "item", "users": "user"}.get(table)
        features = {"core_attributes": ["price", *names]}
        if scope:
            features = {"columns": {n: {"scope": scope, "type": "categorical"} for n in names}}
        return Shop(tmp_path, logs, features=features)

    shop = build(2)
    (example,) = shop.examples()
    assert example.get("column/order", example.get("attribute/order")) in (["2"], [2.0])
    write_id_counts(shop.index, "impressions", shop.days, tmp_path / "ids.parquet")
    assert len(pq.read_table(tmp_path / "ids.parquet")) == 2 + len(shop.config.features.columns)
    assert build(3).index.day_digests != shop.index.day_digests


def test_slices_are_copied_as_text(tmp_path):
    logs = {"impressions": [shown("ann", "tea", NOON, market=7), shown("bo", "tea", NOON)]}
    examples = Shop(tmp_path, logs, evaluation={"slices": ["market"]}).examples()
    assert column(examples, "column/market") == [["7"], [""]]


def test_the_name_of_the_working_folder_is_not_data(tmp_path):
    shop = Shop(tmp_path / "logs", {"impressions": [shown("ann", "tea", NOON)]})
    moved = tmp_path / "day=1" / "run[1]"
    moved.parent.mkdir()
    (tmp_path / "day=1" / "run1").mkdir()
    (tmp_path / "day=1" / "run1" / "impressions.parquet").write_text("not this one")
    events = shop.index.info.events.model_copy(update={"folder": shop.logs.folder.rename(moved)})
    assert events.rows_by_day("impressions") == {TODAY: 1}
