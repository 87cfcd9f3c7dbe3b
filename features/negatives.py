"""Stand-in impressions for a shop that logs only what was clicked or bought."""

import numpy as np
import pyarrow as pa

from clicktide.features.index import Index

POPULARITY_DAYS = 30


def sample_negatives(index: Index, positives: pa.Table) -> tuple[pa.Table, int]:
    """Each interaction, then items drawn from the interactions of the days before its own.

    A positive that could never be drawn would give its label away. Those are left out, and
    their number is returned too.
    """
    shop, by_item = index.timeline("shop_events"), index.timeline("item_events")
    days = index.calendar.day(positives["timestamp"].to_numpy())
    since, before = index.calendar.start(days - POPULARITY_DAYS), index.calendar.start(days)
    items = positives["item"].to_numpy()
    usable = np.flatnonzero(by_item.before(items, before) > by_item.before(items, since))

    draws = np.arange(index.features.sampled_negatives, dtype=np.uint64)
    starts, stops = shop.before(0, since[usable, None]), shop.before(0, before[usable, None])
    random = _scramble(positives["tie"].to_numpy()[usable, None] + draws)
    drawn = shop["item"][starts + (random % (stops - starts).astype(np.uint64)).astype(np.int64)]
    shown = np.column_stack([items[usable], drawn])
    rows, slots = np.nonzero((shown != shown[:, :1]) | (np.arange(shown.shape[1]) == 0))

    table = positives.drop_columns(["item", "tie"]).take(usable[rows])
    table = table.append_column("item", pa.array(shown[rows, slots]))
    return table.append_column("clicked", pa.array(slots == 0)), len(positives) - len(usable)


def _scramble(values: np.ndarray) -> np.ndarray:
    """SplitMix64's finaliser."""
    values = (values ^ (values >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> 27)) * np.uint64(0x94D049BB133111EB)
    return values ^ (values >> 31)
