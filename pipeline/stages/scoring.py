"""Scores the evaluation rows with the exported models, in large batches.

Only the signatures that take examples are called: the snapshot holds the evaluation day.
"""

import collections
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa

from clicktide.features.days import Day
from clicktide.features.index import Index
from clicktide.features.records import encode, merge
from clicktide.features.timeline import lists
from clicktide.models.feeding import read_records
from clicktide.models.inputs.parsing import parse
from clicktide.models.serving.retrieval import TOP
from clicktide.models.serving.session import SessionModel
from clicktide.schemas import examples as schema
from clicktide.schemas.base import DAY
from clicktide.schemas.examples import ITEM_COUNTERS, Field
from clicktide.schemas.features import Features
from clicktide.schemas.results import ItemTimeline, StateAttention
from clicktide.schemas.signatures import UNCHANGED

Columns = dict[str, np.ndarray]
Batch = tuple[np.ndarray, Columns]
Answer = TypeVar("Answer")
BATCH_ROWS = 2048
SCORES_PER_BATCH = 2**24
SCORES_IN_ALL, FEWEST_ROWS = 2**32, 10_000
"""Ranking the whole catalogue for more rows than these allow is done on a sample."""
AT_ONCE = 2
POPULARITY_DAYS = 7
TIMELINES = 4

_SHARED_FIELDS = {
    **schema.event_fields(),
    "category": Field("string"),
    "item_counters": Field("float32", len(ITEM_COUNTERS)),
    "history_timestamps": Field("int64", None),
}
_RANKER_FIELDS = {
    **_SHARED_FIELDS,
    **schema.label_fields(),
    "recent_timestamps": Field("int64", None),
    "state_prices": Field("float32", None),
    "state_starts": Field("int64", None),
    "state_user_counts": Field("int64", None),
}


class RankerScoring:
    """Iterates over tables of `RANKER_PREDICTIONS`, and leaves some items' timelines behind."""

    def __init__(self, features: Features, logged: Sequence[str], slices: Sequence[str]) -> None:
        """`logged` names the columns of the impressions, if the shop has any."""
        self.slices = [name for name in slices if name != "category"]
        self.copied = [name for name in ("request_id", "baseline_score") if name in logged]
        self.fields = _RANKER_FIELDS | {
            name: Field("string" if name == "request_id" else "float32") for name in self.copied
        }
        for name in self.slices:
            numeric = name in features.columns and features.columns[name].type == "numeric"
            self.fields[f"column/{name}"] = Field("float32" if numeric else "string")
        self.timelines: list[ItemTimeline] = []
        unchanged = [
            name for name in schema.live_fields(features) if not name.startswith("column/")
        ]
        self._as_rank = encode(
            {name: np.array([UNCHANGED], np.float32) for name in unchanged}
            | {
                name: lists(pa.array([], field.dtype), np.zeros(1, int))
                for name, field in schema.event_list_fields("recent").items()
            }
        )[0]

    def score(self, model: SessionModel, days: list[Day]) -> Iterator[dict[str, pa.Array]]:
        def predict(records: np.ndarray, rows: Columns) -> tuple[Columns, np.ndarray]:
            scored = _explain(model, records)
            # A later feature replaces an earlier one, which turns an example into a `rank` call.
            stale = scored["scores"].copy()
            opened = scored["states"] > rows["state_prices/lengths"]
            if (differs := opened | (rows["recent_timestamps/lengths"] > 0)).any():
                plain = merge(pa.array(records[differs], pa.large_binary()), self._as_rank)
                stale[differs] = _explain(model, plain.to_numpy(zero_copy_only=False))["scores"]
            return scored, stale

        for rows, (scored, stale) in _answers(predict, _batches(days, self.fields, BATCH_ROWS)):
            self.timelines = self.timelines or _timelines(rows, scored)
            columns = {
                "request_id": np.full(len(stale), b"", object),
                **{name: rows[name] for name in self.copied},
                "label": rows["clicked"],
                "weight": rows["weight"],
                **{name: scored[name] for name in ("states", "discount", "price_change")},
                "seconds_at_price": rows["timestamp"] - scored["state_start"],
                "candidate": scored["scores"],
                "candidate_rank": stale,
                "popularity": _counter(rows, f"interactions_{POPULARITY_DAYS}d"),
                **{f"slice/{name}": rows[f"column/{name}"] for name in self.slices},
            }
            yield _shared_columns(rows) | {name: pa.array(v) for name, v in columns.items()}

    def score_live(self, model: SessionModel, days: list[Day]) -> Iterator[dict[str, pa.Array]]:
        for _, scored in _explained(model, _batches(days, {}, BATCH_ROWS)):
            yield {"live": pa.array(scored["scores"])}


class RetrieverScoring:
    """Iterates over tables of `RETRIEVER_PREDICTIONS`."""

    def __init__(self, index: Index, days: list[Day]) -> None:
        self.index, items = index, len(index.item_ids)
        self.batch_rows = int(np.clip(SCORES_PER_BATCH // items, 16, BATCH_ROWS))
        rows = sum(day.rows for day in days)
        self.stride = max(1, rows // max(SCORES_IN_ALL // items, FEWEST_ROWS))
        self._codes = pd.Index(index.item_ids.cast(pa.large_binary()))
        self._popularity = functools.cache(self._rank_by_popularity)

    def score(self, model: SessionModel, days: list[Day]) -> Iterator[dict[str, pa.Array]]:
        batches = _batches(days, _SHARED_FIELDS, self.batch_rows, self.stride)
        for rows, scored in _explained(model, batches):
            ranked = _ranked("candidate", scored)
            yield _shared_columns(rows) | ranked | _ranked("popularity", self._popular(rows))

    def score_live(self, model: SessionModel, days: list[Day]) -> Iterator[dict[str, pa.Array]]:
        for _, scored in _explained(model, _batches(days, {}, self.batch_rows, self.stride)):
            yield _ranked("live", scored)

    def _popular(self, rows: Columns) -> Columns:
        size = len(rows["timestamp"])
        ranked = {"rank": np.zeros(size, int), "catalogue": np.zeros(size, int)}
        ranked["top"] = np.zeros((size, min(TOP, len(self.index.item_ids))), int)
        codes = self._codes.get_indexer(rows["item_id"])
        days = self.index.calendar.day(rows["snapshot_time"])
        for day in np.unique(days):
            ranks, top = self._popularity(day)
            ranked["rank"][days == day] = ranks[codes[days == day]]
            ranked["top"][days == day], ranked["catalogue"][days == day] = top, ranks.max()
        return ranked

    def _rank_by_popularity(self, day: int) -> tuple[np.ndarray, np.ndarray]:
        """Each item's rank by the week before a day (ties count against it), and the top items."""
        events, items = self.index.timeline("item_events"), np.arange(len(self.index.item_ids))
        start = self.index.calendar.start(day)
        before = events.before(items, start)
        counts = before - events.before(items, start - POPULARITY_DAYS * DAY)
        known = before > events.before(items, 0)
        ranks = np.searchsorted(np.sort(-counts[known]), -counts, side="right")
        return ranks * known, np.argsort(-counts, kind="stable")[:TOP]


def _batches(
    days: list[Day], fields: dict[str, Field], size: int, stride: int = 1
) -> Iterator[Batch]:
    records = read_records([file for day in days for file in day.files]).shard(stride, 0)
    for batch in records.batch(size).prefetch(2):
        rows = parse(batch, fields) if fields else {}
        yield batch.numpy(), {name: values.numpy() for name, values in rows.items()}


def _answers(
    predict: Callable[[np.ndarray, Columns], Answer], batches: Iterable[Batch]
) -> Iterator[tuple[Columns, Answer]]:
    """In order, with a few batches under way at once."""
    waiting: collections.deque[tuple[Columns, Future[Answer]]] = collections.deque()
    with ThreadPoolExecutor(AT_ONCE) as pool:
        for records, rows in batches:
            waiting.append((rows, pool.submit(predict, records, rows)))
            if len(waiting) > AT_ONCE:
                rows, answer = waiting.popleft()
                yield rows, answer.result()
        yield from ((rows, answer.result()) for rows, answer in waiting)


def _explained(model: SessionModel, batches: Iterable[Batch]) -> Iterator[tuple[Columns, Columns]]:
    return _answers(lambda records, _: _explain(model, records), batches)


def _explain(model: SessionModel, records: np.ndarray) -> Columns:
    """It encodes each user and item once, so it is faster than `serving_default`."""
    return model.predict("explain", {"examples": records})


def _counter(rows: Columns, name: str) -> np.ndarray:
    return rows["item_counters"][:, ITEM_COUNTERS.index(name)]


def _shared_columns(rows: Columns) -> dict[str, pa.Array]:
    return {
        **{name: pa.array(rows[name]) for name in ("user_id", "item_id", "timestamp", "category")},
        "cold_user": pa.array(rows["history_timestamps/lengths"] == 0),
        "cold_item": pa.array(_counter(rows, "interactions_30d") == 0),
    }


def _ranked(scorer: str, outputs: Columns) -> dict[str, pa.Array]:
    return {
        scorer: pa.array(outputs["rank"]),
        f"{scorer}_catalogue": pa.array(outputs["catalogue"]),
        f"{scorer}_top": lists(outputs["top"], np.ones(len(outputs["top"]), int)),
    }


def _timelines(rows: Columns, scored: Columns) -> list[ItemTimeline]:
    """Of the batch's most shown items with several states, each at one snapshot and price."""
    columns = (rows["item_id"], rows["snapshot_time"], scored["states"], scored["price"])
    groups: dict[tuple, list[int]] = {}
    for row, key in enumerate(zip(*columns, strict=True)):
        if scored["states"][row] > 1 and scored["attention"][row].any():
            groups.setdefault(key, []).append(row)
    ranked = sorted(groups.items(), key=lambda group: -len(group[1]) * min(group[0][2], 4))
    by_item = {key[0]: members for key, members in reversed(ranked)}
    stops = np.cumsum(rows["state_prices/lengths"])
    timelines = []
    for item in itertools.islice(dict.fromkeys(key[0] for key, _ in ranked), TIMELINES):
        row = by_item[item][0]
        stored = slice(stops[row] - rows["state_prices/lengths"][row], stops[row])
        states = zip(
            [*rows["state_starts"][stored], scored["state_start"][row]],
            [*rows["state_prices"][stored], scored["price"][row]],
            [*rows["state_user_counts"][stored], 0],
            scored["attention"][by_item[item]].mean(axis=0)[: scored["states"][row]],
            strict=False,
        )
        timelines.append(
            ItemTimeline(
                item_id=item.decode(),
                timestamp=rows["timestamp"][by_item[item]].max(),
                states=[
                    StateAttention(start=start, price=price, users=users, attention=attention)
                    for start, price, users, attention in states
                    if price > 0
                ],
            )
        )
    return timelines
