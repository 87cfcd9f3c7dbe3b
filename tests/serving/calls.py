"""Requests as tensors, built without the client."""

import numpy as np

from tests.serving.shop import BOUNDARY, NOON

ITEMS = [f"i{number}" for number in range(10, 22)]


def text(values):
    return np.array(values, object)


def recent_inputs(events, width=None, padding=("", 0)):
    """`events` has a list of (item, timestamp) pairs for each request."""
    shape = (len(events), max(map(len, events), default=0) if width is None else width)
    items, times = np.full(shape, padding[0], object), np.full(shape, padding[1], np.int64)
    for row, pairs in enumerate(events):
        for place, (item, time) in enumerate(pairs):
            items[row, place], times[row, place] = item, time
    lengths = np.array([len(pairs) for pairs in events], np.int32)
    return {"recent_item_ids": items, "recent_timestamps": times, "recent_length": lengths}


def ranker_inputs(users, items=ITEMS, **changes):
    """For `rank` and `rank_live`. `items` is one list for all users, or a list for each."""
    items = text(items)
    shape = (len(users), items.shape[-1])
    return {
        "user_id": text(users),
        "item_ids": np.broadcast_to(items, shape),
        "timestamp": np.full(len(users), NOON),
        "device": np.full(len(users), "app", object),
        "battery": np.full(len(users), 0.5),
        "badge": np.full(shape, "plain", object),
        "distance": np.ones(shape),
        "prices": np.full(shape, -1.0),
        "promotion": np.full(shape, -1.0),
        **recent_inputs([[]] * len(users)),
    } | changes


def retriever_inputs(users, k=10, **changes):
    return {
        "user_id": text(users),
        "timestamp": np.full(len(users), NOON),
        "k": np.broadcast_to(k, len(users)),
        "exclude_item_ids": np.empty((len(users), 0), object),
        **recent_inputs([[]] * len(users)),
    } | changes


def rank_live(model, users, items=ITEMS, **changes):
    return model.predict("rank_live", ranker_inputs(users, items, **changes))["scores"]


def recommend_live(model, users, k=10, **changes):
    """Each user's ids, padding included, and their scores."""
    outputs = model.predict("recommend_live", retriever_inputs(users, k, **changes))
    return [[item.decode() for item in row] for row in outputs["item_ids"]], outputs["scores"]


def in_snapshot(events):
    return [(item, time) for item, time in events if time < BOUNDARY]
