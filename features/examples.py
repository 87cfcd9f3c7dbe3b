"""Rows to examples. Each distinct context is built and encoded once."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from clicktide.features import contexts
from clicktide.features.contexts import Columns
from clicktide.features.index import Index
from clicktide.features.records import encode, merge
from clicktide.features.timeline import distinct
from clicktide.features.trending import trending_items
from clicktide.schemas.examples import own_fields
from clicktide.schemas.models import ModelName
from clicktide.schemas.signatures import UNCHANGED

BATCH_ROWS = 4096


def build_examples(index: Index, model: ModelName, rows: pa.Table) -> Iterator[pa.Array]:
    """Batches of serialized examples, in the rows' order.

    Rows have the codes `user` and `item` and a `timestamp`. Their other columns are copied.
    """
    if not len(rows):
        return
    users, items, times = (rows[name].to_numpy() for name in ("user", "item", "timestamp"))
    boundaries = index.boundary(times)
    columns: Columns = {
        "user_id": index.user_ids.take(users),
        "item_id": index.item_ids.take(items),
        **{n: rows[n].combine_chunks() for n in rows.column_names if n not in ("user", "item")},
        "snapshot_time": boundaries,
    }
    if model == "caen":
        columns = _ranker_defaults(index, len(rows)) | columns
        columns |= _live_attributes(index, items, times, columns["price"])
    item_contexts = contexts.item_contexts if model == "caen" else contexts.item_profiles
    parts = [(encode(columns), np.arange(len(rows)))]
    for build, owners, at in (
        (contexts.user_contexts, users, boundaries),
        (contexts.recent_events, users, times),
        (item_contexts, items, boundaries),
    ):
        owners, at, places = distinct(owners, at)
        parts.append((encode(build(index, owners, at)), places))
    if model == "dmfp":
        days, places = np.unique(index.calendar.day(boundaries), return_inverse=True)
        parts.append((encode(trending_items(index, days)), places))
    for start in range(0, len(rows), BATCH_ROWS):
        yield merge(*(part.take(places[start : start + BATCH_ROWS]) for part, places in parts))


def _ranker_defaults(index: Index, size: int) -> Columns:
    own = own_fields(index.features, "request", "candidate")
    return {
        "price": pa.nulls(size, pa.float32()),
        "weight": np.ones(size, np.float32),
        "position": pa.nulls(size, pa.int64()),
        **{name: pa.nulls(size, pa.type_for_alias(field.dtype)) for name, field in own.items()},
    }


def _live_attributes(
    index: Index, items: np.ndarray, times: np.ndarray, shown: pa.Array
) -> Columns:
    """The price as shown, else the price list's, which applies from its own timestamp on."""
    prices = index.timeline("prices")
    rows = prices.latest(items, times)
    # Prices derived from events reach a row only through its snapshot.
    listed = (rows > 0) & ("prices" in index.info.events.tables)
    return {
        "price": pc.coalesce(shown, np.where(listed, prices["price"][rows], np.float32(UNCHANGED))),
        **{
            f"attribute/{name}": np.where(listed, prices["attributes"][rows, place], UNCHANGED)
            for place, name in enumerate(index.features.other_attributes)
        },
    }
