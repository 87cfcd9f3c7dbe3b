"""What the models derive from an example, against plain Python."""

import math
import random

import numpy as np
import pytest
import tensorflow as tf

from clicktide.models.inputs.candidates import number_names, parse_ranker_batch
from clicktide.models.inputs.states import describe
from clicktide.models.inputs.user_counters import NEVER
from clicktide.schemas.base import DAY
from tests.features import shop
from tests.models.equations import assert_close
from tests.models.synthetic import (
    MIDNIGHT,
    NOW,
    blueprint,
    category_of,
    example,
    keys,
    serialized,
    state,
)


def parsed(examples, features=None, ordered_ties=False):
    plan = blueprint("caen", features, ordered_ties)
    batch = parse_ranker_batch(plan, serialized(examples), shared=False)
    return batch, dict(zip(number_names(plan), batch.candidates.numbers.numpy().T, strict=True))


def random_histories(seed):
    """Stored and recent events that overlap, tie, repeat, lie ahead or name no item."""
    rng = random.Random(seed)
    ages = [0, 1, 2, 60, DAY, DAY + 1, 7 * DAY, 7 * DAY + 1, 30 * DAY, 31 * DAY, 2000 * DAY, -5]

    def events(items):
        return [(rng.choice(items), NOW - rng.choice(ages)) for _ in range(rng.randrange(9))]

    for _ in range(80):
        stored = sorted(events("abc7"), key=lambda event: event[1])
        yield stored, events([*"abc7", ""]) + stored[len(stored) - rng.randrange(3) :]


def merged(stored, recent, cap):
    events = stored + [event for event in recent if event not in stored and event[0]]
    return sorted((event for event in events if event[1] < NOW), key=lambda event: event[1])[-cap:]


@pytest.mark.parametrize("cap", [5, 200])
def test_merged_history_and_user_counters(cap):
    histories = list(random_histories(cap))
    items = ["abc7d"[n % 5] for n in range(len(histories))]
    examples = [example("u", item, *both) for item, both in zip(items, histories, strict=True)]
    batch, numbers = parsed(examples, {"history": cap}, ordered_ties=True)

    expected = [merged(*both, cap) for both in histories]
    flat = [event for events in expected for event in events]
    assert batch.users.lengths.numpy().tolist() == [len(events) for events in expected]
    assert np.array_equal(batch.users.items, keys([item for item, _ in flat]))
    assert np.array_equal(batch.users.categories, keys([category_of(item) for item, _ in flat]))
    np.testing.assert_allclose(batch.users.ages, [(NOW - t) / DAY for _, t in flat], rtol=1e-6)

    scopes = {"user": lambda item: 0, "user_item": str, "user_category": category_of}
    for row, (candidate, events) in enumerate(zip(items, expected, strict=True)):
        for scope, group in scopes.items():
            ages = [(NOW - t) / DAY for item, t in events if group(item) == group(candidate)]
            counters = {f"count_{days}d": sum(age <= days for age in ages) for days in (1, 7, 30)}
            counters |= {"count": len(ages), "days_since": min([*ages, NEVER])}
            for name, value in counters.items():
                assert numbers[f"{scope}_{name}"][row] == pytest.approx(math.log1p(value), rel=1e-5)


def test_the_callers_order_within_a_second_counts_only_if_the_logs_have_one():
    recent = [(item, NOW - 1) for item in "abcd7"]
    examples = [example(recent=recent), example(recent=recent[::-1])]
    for ordered in (False, True):
        first, second = np.split(parsed(examples, None, ordered)[0].users.items.numpy(), 2)
        assert np.array_equal(first, second[::-1] if ordered else second)


def test_state_traits_and_timing():
    states = [state(40, 10.0, "uvw", 20.0), state(9, 5.0, reference=10.0), state(2, 20.0, "u")]
    batch, numbers = parsed([example(item="c"), example(states=states), example(item="unpriced")])
    # The market's quantiles are 4, 5, ... 12.
    traits = [
        [1, 0.5, math.log(10), 6 / 8, 0],
        [1, 0.5, math.log(5), 1 / 8, math.log(0.5)],
        [1, 0.0, math.log(20), 1, math.log(4)],
        [0, 0, 0, 0.5, 0],
    ]
    assert_close(batch.items.states.traits[1:], traits)
    # The first state's three users came in the 21 days that it spent within the window.
    timing = [[0, 40, 3, 3 / 21], [31, 9, 0, 0], [7, 2, 1, 1 / 2], [0, 30, 0, 0]]
    assert_close(batch.items.states.timing[1:], np.log1p(timing))
    usual = (4 * math.log(10) + math.log(5) + 2 * math.log(20)) / 7
    assert_close(numbers["level_above_usual"], [0, math.log(20) - usual, 0])
    assert_close(numbers["days_at_price"], np.log1p([3.5, 2.5, 30.5]))


@pytest.mark.parametrize(
    ("value", "market", "rank"),
    [
        (1, range(4, 13), 0),
        (4.5, range(4, 13), 1 / 16),
        (5, [5] * 9, 0.5),
        (5, [4, 5, 5, 5, 5, 5, 6, 7, 8], 3 / 8),
        (5, [0] * 9, 0.5),
    ],
)
def test_price_rank(value, market, rank):
    value = tf.constant([value], tf.float32)
    traits = describe(value, value, value, np.float32([market]), tf.zeros([1, 0]))
    assert_close(traits[0, 3], rank)


def test_which_live_values_open_a_state():
    sent = [
        *((value, -1.0, False) for value in (-1.0, 0.0, math.nan, math.inf, 10.0, 10.09, 9.91)),
        *((value, -1.0, True) for value in (10.1, 9.9, 3.0)),
        (-1.0, 1.0, False),
        (-1.0, math.nan, False),
        (-1.0, 0.0, True),
    ]
    states = [state(3, 10.0, attributes=[1.0])]
    examples = [example(states=states, price=p) | {"attribute/promotion": a} for p, a, _ in sent]
    candidates = parsed(examples, {"core_attributes": ["price", "promotion"]})[0].candidates
    opens = np.array([opens for *_, opens in sent])
    assert np.array_equal(candidates.opens, opens)
    assert np.array_equal(candidates.state.start, np.where(opens, MIDNIGHT, MIDNIGHT - 3 * DAY))
    assert_close(candidates.state.price, [10] * 7 + [10.1, 9.9, 3] + [10] * 3)
    assert np.isfinite(candidates.numbers).all()


def test_a_live_state_has_the_traits_that_it_will_have_once_stored(tmp_path):
    changes = {
        "cut": {"price": 7.0},
        "rise": {"price": 15.0},
        "threshold": {"price": 10.1},
        "promoted": {"price": 10.05, "promotion": 1.0},
        "listed": {"price": 7.0, "list_price": 20.0},
        "first": {"price": 9.0},
    }
    prices = []
    for item, change in changes.items():
        listed = {"list_price": change.get("list_price"), "promotion": 0.0}
        if item != "first":
            prices += [
                shop.price(item, NOW - d * DAY, p, **listed) for d, p in ((9, 12.0), (4, 10.0))
            ]
        prices.append(shop.price(item, NOW - 60, 0.0, **listed) | change)
    shown = [shop.event("ann", item, t, clicked=0) for item in changes for t in (NOW, NOW + DAY)]
    features = {"core_attributes": ["price", "promotion"], "columns": {}}
    examples = shop.Shop(
        tmp_path, {"impressions": shown, "prices": prices}, features=features
    ).examples()

    live, stored = (parsed(part, features)[0].candidates for part in (examples[:6], examples[6:]))
    assert live.opens.numpy().all() and not stored.opens.numpy().any()
    assert_close(live.state.traits, stored.state.traits)
