"""The examples that Beam writes, and the snapshot, equal the brute-force reference."""

import math
from collections import Counter

import pytest

from clicktide.schemas import examples as schema
from tests.features.reference import Reference
from tests.features.shop import OWN_COLUMNS, TODAY, Shop, in_order, random_logs

SPRING, AUTUMN = 19813, 20023  # The days of 2024 that last 23 and 25 hours in Paris.
SMALL_CAPS = {"history": 6, "states": 3, "state_users": 2, "item_users": 4}
RICH = SMALL_CAPS | {"columns": OWN_COLUMNS, "core_attributes": ["promotion", "price", "shipping"]}

CASES = {
    "defaults": {},
    "own columns and sequence": {"features": RICH, "sequence": True},
    "exact": {"features": RICH | {"snapshot_every": 0, "price_threshold": 0, "state_window": "7d"}},
    "spring, 6h": {"day": SPRING, "features": RICH | {"snapshot_every": "6h"}},
    "autumn, 6h, lag": {"day": AUTUMN, "features": {"snapshot_every": "6h", "snapshot_lag": "7h"}},
    "spring, lag": {"day": SPRING, "features": SMALL_CAPS | {"snapshot_lag": "3h"}},
    "skipped days": {
        "skip": {"skipped_days": [TODAY - 7, TODAY - 1], "skipped_price_days": [TODAY - 2]}
    },
    "impressions alone, autumn, exact": {
        "without": ["interactions", "prices", "items", "users"],
        "day": AUTUMN,
        "features": {"snapshot_every": 0},
        "sequence": True,
    },
    "derived prices": {"without": ["prices"], "features": SMALL_CAPS | {"snapshot_every": "6h"}},
    "no prices at all": {"without": ["prices", "price"]},
    "sampled negatives": {"without": ["impressions"], "features": {"sampled_negatives": 2}},
    "interactions alone": {"without": ["impressions", "prices", "items", "users"]},
    "nobody logged in": {"without": ["users", "user_id"]},
}


def assert_same(found, expected):
    assert len(found) == len(expected) > 0
    for ours, theirs in zip(found, expected, strict=True):
        assert sorted(ours) == sorted(theirs)
        for name, values in theirs.items():
            same = ours[name] == values
            if not same and all(isinstance(value, float) for value in values):
                same = len(values) == len(ours[name]) and all(
                    math.isclose(a, b, rel_tol=1e-5, abs_tol=1e-6) or (a != a and b != b)
                    for a, b in zip(ours[name], values, strict=True)
                )
            row = [theirs.get(key) for key in ("user_id", "item_id", "timestamp")]
            assert same, f"{name} of {row}: {ours[name]} != {values}"


def assert_fits(examples, fields):
    types = {"string": str, "int64": int, "float32": float}
    for example in examples:
        for name, field in fields.items():
            assert all(type(value) is types[field.dtype] for value in example[name]), name
            assert field.size is None or len(example[name]) == max(field.size, 1), name


def sampled_rows(shop, reference, interactions, examples):
    """The positives that should be there, and the negatives that are, once they are checked."""
    positives = [r for r in interactions if r["item_id"] in reference.drawable(r["timestamp"])]
    left_out = sum(day.left_out for day in shop.build())
    assert left_out == len(interactions) - len(positives) > 0

    keys = ("user_id", "item_id", "timestamp")
    negatives = [{key: e[key][0] for key in keys} for e in examples if e["clicked"] == [0]]
    assert all(row["item_id"] in reference.drawable(row["timestamp"]) for row in negatives)
    visits = Counter((row["user_id"] or "", row["timestamp"]) for row in positives)
    drawn = Counter((row["user_id"], row["timestamp"]) for row in negatives)
    each = shop.config.features.sampled_negatives
    assert all(count <= each * visits[visit] for visit, count in drawn.items())
    assert len(negatives) > each * len(positives) / 2
    # A positive's own price would give its label away, since no negative has one.
    return [{key: row[key] for key in keys} | {"clicked": 1} for row in positives] + [
        row | {"clicked": 0} for row in negatives
    ]


def check(folder, seed, day=TODAY, features=None, without=(), sequence=False, skip=None):
    timezone = "UTC" if day == TODAY else "Europe/Paris"
    logs = {
        table: [{name: v for name, v in row.items() if name not in without} for row in rows]
        for table, rows in random_logs(seed, day, timezone, sequence).items()
        if table not in without
    }
    days = range(day - 2, day + 2)
    shop = Shop(folder, logs, days, skip=skip or {}, timezone=timezone, features=features or {})
    for row in logs.get("impressions", []) + logs.get("interactions", []):
        row.setdefault("user_id", None)
    reference = Reference(logs, shop.config, **(skip or {}))

    def in_days(rows):
        return [row for row in rows if reference.day(row["timestamp"]) in days]

    interactions, found = in_days(reference.interactions), shop.examples("caen")
    rows = in_days(reference.impressions) or sampled_rows(shop, reference, interactions, found)
    assert_same(found, in_order(reference.example(row, "caen") for row in rows))
    settings = shop.config.features
    fields = schema.event_fields() | schema.label_fields() | schema.event_list_fields("recent")
    for part in (schema.live_fields, schema.user_fields, schema.item_fields):
        fields |= part(settings)
    assert_fits(found, fields)

    expected = in_order(reference.example(row, "dmfp") for row in interactions)
    assert_same(shop.examples("dmfp"), expected)

    known = reference.impressions + reference.interactions + reference.prices
    for kind, contexts in zip(("user", "item"), shop.snapshot(), strict=True):
        key, context = f"{kind}_id", getattr(reference, kind)
        ids = sorted({"", *(row.get(key) or "" for row in known + logs.get(f"{kind}s", []))})
        expected = [{key: [i], "snapshot_time": [shop.end], **context(i, shop.end)} for i in ids]
        assert_same(contexts, expected)


@pytest.mark.parametrize(("seed", "case"), list(enumerate(CASES)))
def test_examples_and_snapshot_equal_the_reference(tmp_path, seed, case):
    check(tmp_path, seed, **CASES[case])
