"""An item's price states, and the live state that a differing price opens."""

from typing import NamedTuple

import tensorflow as tf

from clicktide.models.inputs.history import days_between
from clicktide.models.inputs.lists import owners_of
from clicktide.models.inputs.parsing import Tensors, own_columns
from clicktide.schemas.base import DAY
from clicktide.schemas.examples import MARKET_QUANTILES, price_moved
from clicktide.schemas.features import Features

STATE_TRAITS = ("has_price", "discount", "price_level", "price_rank", "change")
"""What describes a state. The other core attributes follow."""
STATE_TIMING = ("gap", "age", "interactions", "interactions_per_day")
"""Days since the state before, days until the boundary, and its activity: each as log(1 + x)."""


class State(NamedTuple):
    price: tf.Tensor  # 0: unknown
    reference: tf.Tensor
    attributes: tf.Tensor  # [states, other core attributes]
    start: tf.Tensor
    traits: tf.Tensor  # [states, STATE_TRAITS + other core attributes]
    timing: tf.Tensor  # [states, STATE_TIMING]


class ItemFacts(NamedTuple):
    """One row for each item, at a boundary."""

    keys: tf.Tensor
    categories: tf.Tensor
    columns: Tensors
    counters: tf.Tensor
    boundary: tf.Tensor
    market: tf.Tensor
    usual_level: tf.Tensor  # the price level at which it is engaged with, on average
    first_state: tf.Tensor
    state_count: tf.Tensor
    last: State


class Items(NamedTuple):
    facts: ItemFacts
    states: State  # flat, each item's oldest first
    users: tf.Tensor  # the distinct users of all states
    user_places: tf.Tensor  # flat, by state: places among those
    user_states: tf.Tensor
    visitors: Tensors  # `features.item_users`, if kept: flat `keys` and `ages`, and `lengths`


def squash(values: tf.Tensor) -> tf.Tensor:
    """A logarithm that keeps sign and zero."""
    return tf.sign(values) * tf.math.log1p(tf.abs(values))


def describe(
    price: tf.Tensor,
    previous: tf.Tensor,
    reference: tf.Tensor,
    market: tf.Tensor,
    attributes: tf.Tensor,
) -> tf.Tensor:
    """The traits of states, stored or live."""
    has_price = tf.sign(price)
    discount = has_price - price / tf.maximum(tf.maximum(reference, price), 1e-30)
    level = tf.math.log(tf.where(price > 0, price, 1.0))
    change = tf.where(previous * price > 0, level - tf.math.log(previous), 0.0)
    # The rank is the share of the way along the category's quantiles. A price that equals a run
    # of quantiles stands in its middle.
    low, high, at = market[:, :-1], market[:, 1:], tf.expand_dims(price, 1)
    passed = tf.where(high > low, (at - low) / (high - low), 0.5 + tf.sign(at - low))
    rank = tf.reduce_mean(tf.minimum(tf.maximum(passed, 0.0), 1.0), axis=1)
    rank = tf.where(price * market[:, 0] > 0, rank, 0.5)
    return tf.concat([tf.stack([has_price, discount, level, rank, change], 1), attributes], 1)


def items_from(features: Features, keys: tf.Tensor, boundary: tf.Tensor, parsed: Tensors) -> Items:
    """Items from their parsed and hashed contexts."""
    counts = parsed["state_prices/lengths"]
    first = tf.cumsum(counts, exclusive=True)
    price, start = parsed["state_prices"], parsed["state_starts"]
    owners, rows = owners_of(counts), tf.range(tf.size(price))
    last = first + counts - 1
    earlier = tf.maximum(rows - 1, tf.gather(first, owners))
    later = tf.minimum(rows + 1, tf.gather(last, owners))

    attributes = tf.reshape(
        parsed["state_attributes"], [tf.size(price), len(features.other_attributes)]
    )
    reference = parsed["state_reference_prices"]
    markets = tf.reshape(parsed["state_markets"], [-1, MARKET_QUANTILES])
    traits = describe(price, tf.gather(price, earlier), reference, markets, attributes)

    age = days_between(start, tf.gather(boundary, owners))
    lasted = tf.minimum(age, features.state_window / DAY)
    lasted -= tf.where(later == rows, 0.0, tf.gather(age, later))
    interactions = tf.cast(parsed["state_interactions"], tf.float32)
    gap = days_between(tf.gather(start, earlier), start)
    timing = tf.stack([gap, age, interactions, interactions / tf.maximum(lasted, 0.25)], 1)
    states = State(price, reference, attributes, start, traits, tf.math.log1p(timing))

    weights = (interactions + 1) * traits[:, 0]
    usual_level = tf.math.divide_no_nan(
        tf.math.unsorted_segment_sum(weights * traits[:, 2], owners, tf.size(keys)),
        tf.math.unsorted_segment_sum(weights, owners, tf.size(keys)),
    )
    facts = ItemFacts(
        keys=keys,
        categories=parsed["category"],
        columns=own_columns(parsed),
        counters=squash(parsed["item_counters"]),
        boundary=boundary,
        market=parsed["market"],
        usual_level=usual_level,
        first_state=first,
        state_count=counts,
        last=State(*(tf.gather(column, last) for column in states)),
    )
    users = places = user_states = tf.zeros([0], tf.int32)
    if "state_user_ids" in parsed:
        users, places = tf.unique(parsed["state_user_ids"])
        user_states = owners_of(tf.cast(parsed["state_user_counts"], tf.int32))
    visitors = {}
    if features.item_users:
        lengths = parsed["item_user_ids/lengths"]
        ages = days_between(parsed["item_user_timestamps"], tf.gather(boundary, owners_of(lengths)))
        visitors = {"keys": parsed["item_user_ids"], "ages": ages, "lengths": lengths}
    return Items(facts, states, users, places, user_states, visitors)


def current_state(features: Features, facts: ItemFacts, live: Tensors) -> tuple[State, tf.Tensor]:
    """Each row's state now, and whether its live values opened it.

    Such a state is empty, dated at the boundary, and ranked against the boundary's prices.
    A live value that is negative or not finite, and a price of 0, mean unchanged.
    """
    last = facts.last
    price = tf.where((live["price"] > 0) & (live["price"] < 1e18), live["price"], last.price)
    opens = price_moved(price, last.price, features.price_threshold)
    attributes = last.attributes
    if features.other_attributes:
        sent = tf.stack([live[f"attribute/{name}"] for name in features.other_attributes], 1)
        attributes = tf.where((sent >= 0) & (sent < 1e18), sent, attributes)
        opens |= tf.reduce_any(attributes != last.attributes, axis=1)

    traits = describe(price, last.price, last.reference, facts.market, attributes)
    timing = tf.pad(last.timing[:, 1:2], [[0, 0], [0, len(STATE_TIMING) - 1]])
    wide = tf.expand_dims(opens, 1)
    state = State(
        price=tf.where(opens, price, last.price),
        reference=last.reference,
        attributes=attributes,
        start=tf.where(opens, facts.boundary, last.start),
        traits=tf.where(wide, traits, last.traits),
        timing=tf.where(wide, timing, last.timing),
    )
    return state, opens
