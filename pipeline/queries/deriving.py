"""Makes an example readable. Every derived value comes from the model's own input functions."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import tensorflow as tf

from clicktide.models.inputs.candidates import RankerBatch, number_names, parse_ranker_batch
from clicktide.models.inputs.keys import to_keys
from clicktide.models.inputs.states import STATE_TRAITS, State
from clicktide.models.inputs.user_counters import USER_COUNTERS, user_counters
from clicktide.pipeline.queries.view import Event, PriceState
from clicktide.schemas.examples import ITEM_COUNTERS
from clicktide.schemas.features import Features
from clicktide.schemas.stored import Blueprint

Stored = dict[str, list[Any]]


def derive(blueprint: Blueprint, example: bytes) -> dict[str, Any]:
    """The fields of `RankerView` that come from the example."""
    stored, features = _decode(example), blueprint.features
    batch = parse_ranker_batch(blueprint, tf.constant([example]), shared=False)
    row = batch.candidates
    counters = _named(ITEM_COUNTERS, stored["item_counters"])
    engaged = user_counters(batch.users, batch.row_users, row.keys, row.categories)
    counters |= _named(USER_COUNTERS, engaged[0].numpy())
    [price] = stored["price"]
    return {
        "snapshot_time": stored["snapshot_time"][0],
        "category": stored["category"][0],
        "price": _short(price) if price > 0 else None,
        "columns": {name: _own(*stored[f"column/{name}"]) for name in sorted(features.columns)},
        "history": _history(stored, batch),
        "states": _states(features, stored, batch),
        "counters": counters if blueprint.caen.counters else {},
        "inputs": _named(number_names(blueprint), row.numbers[0].numpy()),
    }


def _history(stored: Stored, batch: RankerBatch) -> list[Event]:
    ids, categories, times = (
        stored[f"history_{name}"] + stored[f"recent_{name}"]
        for name in ("item_ids", "categories", "timestamps")
    )
    texts = ids + categories
    names = dict(zip(to_keys(tf.constant(texts, tf.string)).numpy(), texts, strict=True))
    users = batch.users
    # The model keeps the last events, and may reorder only those of one second.
    kept = times[len(times) - len(users.ages) :]
    columns = (users.items.numpy(), users.categories.numpy(), kept, users.ages.numpy())
    return [
        Event(
            item_id=names[item],
            category=names[category],
            timestamp=time,
            age_days=_short(age),
            recent=time >= stored["snapshot_time"][0],
        )
        for item, category, time, age in zip(*columns, strict=True)
    ]


def _states(features: Features, stored: Stored, batch: RankerBatch) -> list[PriceState]:
    def readable(states: State, place: int, **rest: Any) -> PriceState:
        traits = _named(STATE_TRAITS, states.traits[place, : len(STATE_TRAITS)].numpy())
        del traits["has_price"]
        return PriceState(
            start=int(states.start[place]),
            price=_short(states.price[place]) or None,
            reference_price=_short(states.reference[place]) or None,
            attributes=_named(features.other_attributes, states.attributes[place].numpy()),
            **(traits | rest),
        )

    users = iter(stored["state_user_ids"])
    sizes = zip(stored["state_interactions"], stored["state_user_counts"], strict=True)
    found = [
        readable(
            batch.items.states,
            place,
            interactions=interactions,
            users=[next(users) for _ in range(count)],
            live=False,
        )
        for place, (interactions, count) in enumerate(sizes)
    ]
    if (opens := batch.candidates.opens) is not None and opens[0]:
        found.append(readable(batch.candidates.state, 0, interactions=0, users=[], live=True))
    return found


def _decode(example: bytes) -> Stored:
    return {
        name: [
            *(text.decode() for text in feature.bytes_list.value),
            *feature.float_list.value,
            *feature.int64_list.value,
        ]
        for name, feature in tf.train.Example.FromString(example).features.feature.items()
    }


def _own(value: str | float) -> str | float | None:
    if isinstance(value, str):
        return value or None
    return None if math.isnan(value) else _short(value)


def _named(names: Iterable[str], values: Iterable[float]) -> dict[str, float]:
    return dict(zip(names, map(_short, values), strict=True))


def _short(value: Any) -> float:
    """The shortest decimal that is the same float32: 19.99, not 19.9899997711."""
    return float(str(np.float32(value)))
