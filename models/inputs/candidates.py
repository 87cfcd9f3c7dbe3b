"""The ranker's rows: each a candidate in a request."""

from typing import NamedTuple

import tensorflow as tf

from clicktide.models.inputs.history import Users, days_between, parse_users
from clicktide.models.inputs.parsing import Tensors, hashed, own_columns, parse, share
from clicktide.models.inputs.states import (
    STATE_TIMING,
    STATE_TRAITS,
    ItemFacts,
    Items,
    State,
    current_state,
    items_from,
    squash,
)
from clicktide.models.inputs.user_counters import USER_COUNTERS, user_counters
from clicktide.schemas.examples import ITEM_COUNTERS, Field, event_fields, item_fields, live_fields
from clicktide.schemas.stored import Blueprint


class Candidates(NamedTuple):
    keys: tf.Tensor
    categories: tf.Tensor
    columns: Tensors  # the categorical ones of every scope
    numbers: tf.Tensor  # [rows, number_names]
    state: State
    opens: tf.Tensor | None  # None where no live value was sent
    first_state: tf.Tensor
    state_count: tf.Tensor


class RankerBatch(NamedTuple):
    users: Users
    items: Items
    candidates: Candidates
    row_users: tf.Tensor
    row_items: tf.Tensor


def number_names(blueprint: Blueprint) -> list[str]:
    features = blueprint.features
    names = [*STATE_TRAITS, *features.other_attributes]
    if blueprint.caen.counters:
        names += [*(f"state_{name}" for name in STATE_TIMING), *ITEM_COUNTERS]
        names += ["level_above_usual", "days_at_price", "states", *USER_COUNTERS]
    for name in sorted(features.columns):
        if features.columns[name].type == "numeric":
            names += [name, f"{name}_missing"]
    return names


def candidates_from(
    blueprint: Blueprint,
    users: Users,
    row_users: tf.Tensor,
    facts: ItemFacts,
    now: tf.Tensor,
    live: Tensors,
) -> Candidates:
    """Everything but `users` has a row for each candidate. `live` holds the `live_fields` sent."""
    features = blueprint.features
    state, opens, states = facts.last, None, facts.state_count
    if "price" in live:
        state, opens = current_state(features, facts, live)
        states += tf.cast(opens, tf.int32)

    numbers = [state.traits]
    if blueprint.caen.counters:
        has_price, _, level, *_ = tf.unstack(state.traits, axis=1)
        above_usual = tf.where(has_price * facts.last.price > 0, level - facts.usual_level, 0.0)
        at_price = tf.stack([days_between(state.start, now), tf.cast(states, tf.float32)], 1)
        engaged = user_counters(users, row_users, facts.keys, facts.categories)
        numbers += [state.timing, facts.counters, tf.expand_dims(above_usual, 1)]
        numbers.append(tf.math.log1p(tf.concat([at_price, engaged], 1)))

    columns = {name: tf.gather(values, row_users) for name, values in users.columns.items()}
    columns |= facts.columns | own_columns(live)
    for name in sorted(columns):
        if columns[name].dtype == tf.float32:
            values = columns.pop(name)
            known = tf.math.is_finite(values)
            missing = tf.cast(~known, tf.float32)
            numbers.append(tf.stack([squash(tf.where(known, values, 0.0)), missing], 1))
    return Candidates(
        keys=facts.keys,
        categories=facts.categories,
        columns=columns,
        numbers=tf.concat(numbers, 1),
        state=state,
        opens=opens,
        first_state=facts.first_state,
        state_count=facts.state_count,
    )


def parse_rows(blueprint: Blueprint, examples: tf.Tensor, more: dict[str, Field]) -> Tensors:
    return hashed(parse(examples, event_fields() | live_fields(blueprint.features) | more))


def parse_ranker_batch(
    blueprint: Blueprint, examples: tf.Tensor, shared: bool, rows: Tensors | None = None
) -> RankerBatch:
    """`rows` spares a pass over the examples, for a caller that has `parse_rows` already."""
    features = blueprint.features
    rows = rows or parse_rows(blueprint, examples, {})
    users, row_users = parse_users(blueprint, examples, rows, shared)

    first, row_items = share(rows["item_id"], rows["snapshot_time"], shared)
    keys, boundary = tf.gather(rows["item_id"], first), tf.gather(rows["snapshot_time"], first)
    fields = item_fields(features)
    if not blueprint.caen.item_encoder.startswith("caen"):
        del fields["state_user_ids"]  # Most of an example's bytes, which only AAL reads.
    contexts = hashed(parse(tf.gather(examples, first), fields))
    items = items_from(features, keys, boundary, contexts)

    facts = tf.nest.map_structure(lambda column: tf.gather(column, row_items), items.facts)
    candidates = candidates_from(blueprint, users, row_users, facts, rows["timestamp"], rows)
    return RankerBatch(users, items, candidates, row_users, row_items)
