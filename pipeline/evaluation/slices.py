"""Which rows make up each slice."""

from collections.abc import Iterator, Sequence

import numpy as np

from clicktide.pipeline.evaluation.rows import Predictions
from clicktide.schemas.base import DAY
from clicktide.schemas.errors import InputError

MAX_VALUES = 5000
"""A column's smaller values beyond this many are pooled."""
STATES = (*map(str, range(8)), "8+")
DISCOUNTS = ("none", "under 10%", "10 to 20%", "20 to 30%", "30 to 50%", "50% or more")
CHANGES = (
    "cut over 30%",
    "cut 15 to 30%",
    "cut under 15%",
    "none",
    "rise under 15%",
    "rise 15 to 30%",
    "rise over 30%",
)
MOMENTS = ("day before", "first day", "days 2 to 3", "days 4 to 7", "later")
AROUND = {"around_cut": -1, "around_rise": 1}

_Dimension = tuple[str, np.ndarray, Sequence[str]]
"""Its name, a code for each row (negative: in no slice), and the name of each code."""


def slice_rows(predictions: Predictions) -> Iterator[tuple[str, str, np.ndarray]]:
    """Dimension, name and row numbers of every slice that has rows."""
    for dimension, codes, names in _dimensions(predictions):
        order = np.argsort(codes.astype(np.int16), kind="stable")
        edges = np.searchsorted(codes[order], np.arange(len(names) + 1))
        for name, first, end in zip(names, edges[:-1], edges[1:], strict=True):
            if end > first:
                yield dimension, name, order[first:end]


def _dimensions(predictions: Predictions) -> Iterator[_Dimension]:
    if "slice/user_id" in predictions.names:
        raise InputError("evaluation.slices: user_id cannot be a slice, as reports name no user")
    for name in predictions.names:
        if name == "category" or name.startswith("slice/"):
            yield name, *_largest(*predictions.codes(name))
    for side in ("user", "item"):
        yield side, predictions.numbers(f"cold_{side}").astype(np.int8), ("warm", "cold")
    if "states" not in predictions.names:
        return
    states = np.minimum(predictions.numbers("states"), len(STATES) - 1)
    yield "price_states", states, STATES
    yield "discount", _bins(predictions.numbers("discount"), 0.01, 0.1, 0.2, 0.3, 0.5), DISCOUNTS
    change = np.nan_to_num(predictions.numbers("price_change"))
    direction = np.sign(change).astype(np.int8)
    size = 1 + (np.abs(change) >= np.float32(0.15)) + (np.abs(change) > np.float32(0.3))
    yield "price_change", CHANGES.index("none") + direction * size, CHANGES
    since = 1 + _bins(predictions.numbers("seconds_at_price"), DAY, 3 * DAY, 7 * DAY)
    coming = _coming_change(predictions, change)
    for name, sign in AROUND.items():
        yield name, np.where(coming == sign, 0, np.where(direction == sign, since, -1)), MOMENTS


def _bins(values: np.ndarray, *edges: float) -> np.ndarray:
    return np.digitize(np.nan_to_num(values), np.array(edges, values.dtype))


def _largest(codes: np.ndarray, texts: np.ndarray) -> tuple[np.ndarray, list[str]]:
    kept = np.lexsort((texts, -np.bincount(codes, minlength=len(texts))))[:MAX_VALUES]
    names = {text or "(none)": None for text in texts[kept]} | {"(other)": None}
    places = {name: place for place, name in enumerate(names)}
    renumbered = np.full(len(texts), places["(other)"], np.int16)
    renumbered[kept] = [places[text or "(none)"] for text in texts[kept]]
    return renumbered[codes], list(names)


def _coming_change(predictions: Predictions, change: np.ndarray) -> np.ndarray:
    """The direction of a new price that the row's item shows within the next day, else 0."""
    item, time = predictions.codes("item_id")[0], predictions.numbers("timestamp")
    order = np.lexsort((change, time, item))
    item, time, change = item[order], time[order], change[order]
    opens = 1 + np.flatnonzero((item[1:] == item[:-1]) & (change[1:] != change[:-1]))
    coming = np.zeros(len(order), np.int8)
    if len(opens):
        following = opens[np.searchsorted(opens[:-1], np.arange(len(order)), side="right")]
        wait = time[following] - time
        near = (item[following] == item) & (wait > 0) & (wait <= DAY)
        coming[order] = np.sign(change[following]) * near
    return coming
