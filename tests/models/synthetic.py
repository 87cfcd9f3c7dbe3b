"""Tiny models with random weights, and synthetic examples written field by field."""

import math

import numpy as np
import tensorflow as tf
import tf_keras as keras

from clicktide.models.inputs.keys import to_keys
from clicktide.models.weights import new_model, vocabulary_of
from clicktide.schemas import examples as schema
from clicktide.schemas.base import DAY
from clicktide.schemas.stored import Blueprint

MIDNIGHT = 19675 * DAY
NOW = MIDNIGHT + DAY // 2
SIZES = {
    "caen": {"width": 4, "profile_width": 2, "history": 4, "mlp": (16, 8)},
    "dmfp": {"width": 6, "short_history": 3, "hops": 2, "filters": 2},
}
COLUMNS = {
    "device": {"scope": "request", "type": "categorical"},
    "age": {"scope": "user", "type": "numeric"},
}
IDS = {
    "user": ["0", "007", "7", "ann", "bo", "idle"],
    "item": ["0", "007", "7", "a", "b", "c", "d", "unread"],
    "category": ["x", "y", "unread"],
    "column/device": ["phone", "unread"],
}


def blueprint(name, features=None, ordered_ties=False, **settings):
    features = {"states": 3, "columns": COLUMNS} | (features or {})
    settings = {name: SIZES[name] | settings}
    return Blueprint(name=name, features=features, ordered_ties=ordered_ties, **settings)


def fresh_model(plan, seed=0, **ids):
    keras.utils.set_random_seed(seed)
    vocabularies = {
        name: vocabulary_of(np.array(values, object), np.arange(len(values), 0, -1))
        for name, values in (IDS | ids).items()
    }
    return new_model(plan, vocabularies)


def random_model(name, features=None, **settings):
    return randomized(fresh_model(blueprint(name, features, **settings)))


def randomized(layer):
    """Biases too, so that a misplaced one shows. They are positive, to keep ReLUs alive."""
    rng = np.random.default_rng(0)
    for weight in layer.trainable_weights:
        values = rng.normal(0, 0.4, weight.shape)
        values = np.abs(values) if "bias" in weight.name else values
        weight.assign(np.float32(values * 0.1 - 0.3 if "log_rate" in weight.name else values))
    return layer


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


def keys(ids):
    return to_keys(tf.constant(ids, tf.string))


def row_of(embedding, name):
    return int(embedding.rows(keys([name]))[0])


def state(days_ago, value, users=(), reference=None, attributes=()):
    return {
        "state_starts": [MIDNIGHT - int(days_ago * DAY)],
        "state_prices": [value],
        "state_reference_prices": [reference or value],
        "state_interactions": [len(users)],
        "state_user_counts": [len(users)],
        "state_markets": [float(n) for n in range(4, 13)],
        "state_attributes": list(attributes),
        "state_user_ids": list(users),
    }


STATES = {
    "a": [state(40, 10.0, ["ann", "7", "stranger"]), state(9, 8.0), state(2, 9.0, ["bo"], 12.0)],
    "b": [state(5, 6.0, ["007"]), state(1, 7.0)],
    "c": [state(3, 5.0)],
}


def example(user="ann", item="a", history=(), recent=(), states=None, **others):
    """`history` and `recent` hold (item, timestamp). An item without states has its one blank."""
    states = states or STATES.get(item, [state(30, 0.0)])
    values = {
        "user_id": user,
        "item_id": item,
        "timestamp": NOW,
        "snapshot_time": MIDNIGHT,
        "price": -1.0,
        "clicked": 0,
        "weight": 1.0,
        "position": -1,
        "category": category_of(item),
        "available": 1,
        "item_counters": [float(len(states))] * len(schema.ITEM_COUNTERS),
        "market": states[0]["state_markets"],
        "column/device": "phone",
        "column/age": 30.0 if user == "ann" else math.nan,
        **{name: [value for s in states for value in s[name]] for name in states[0]},
    }
    visits = [(user, s["state_starts"][0] + 60) for s in states for user in s["state_user_ids"]]
    values["item_user_ids"] = [user for user, _ in visits]
    values["item_user_timestamps"] = [time for _, time in visits]
    for prefix, events in (("history", history), ("recent", recent)):
        values[f"{prefix}_item_ids"] = [item for item, _ in events]
        values[f"{prefix}_timestamps"] = [time for _, time in events]
        values[f"{prefix}_categories"] = [category_of(item) for item, _ in events]
    return values | others


def trending(shares):
    flat = [share for windows in shares.values() for share in windows]
    return {"trending_item_ids": list(shares), "trending_shares": flat}


def category_of(item):
    return {"a": "x", "b": "x", "c": "y"}.get(item, "")


def serialized(examples):
    def feature(values):
        values = values if isinstance(values, list) else [values]
        if not values:
            return {}
        if isinstance(values[0], str):
            return {"bytes_list": {"value": [value.encode() for value in values]}}
        return {"float_list" if isinstance(values[0], float) else "int64_list": {"value": values}}

    protos = [
        tf.train.Example(features={"feature": {name: feature(v) for name, v in e.items()}})
        for e in examples
    ]
    return tf.constant([proto.SerializeToString(deterministic=True) for proto in protos])


def write_examples(examples, path):
    with tf.io.TFRecordWriter(str(path), "GZIP") as writer:
        for record in serialized(examples).numpy():
            writer.write(record)
    return path


def mixed_batch():
    """Full rows that share a user or an item, among all kinds of empty ones."""
    history = [(item, MIDNIGHT - (9 - n) * DAY) for n, item in enumerate("abc7ab")]
    ann = {"history": history, "recent": [("d", NOW - 60)]}
    return [
        example("ann", "a", **ann, clicked=1),
        example("new user", "b", price=3.0),
        example("bo", "new item", [("gone", NOW - DAY), ("0", NOW - DAY + 1)], clicked=1),
        example("ann", "c", **ann),
        example("", "a", price=4.5, position=2),
        example("0", "d", history[:1], price=2.0),
        example("ann", "a", history, timestamp=NOW - 60),
        example("7", "a", states=STATES["b"], snapshot_time=MIDNIGHT - DAY, timestamp=NOW - DAY),
    ]
