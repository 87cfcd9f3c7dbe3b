"""The items that a shop is selling most of now, for the retriever."""

import numpy as np

from clicktide.features.contexts import Columns
from clicktide.features.index import Index
from clicktide.features.timeline import lists
from clicktide.schemas.examples import TRENDING_DAYS, TRENDING_ITEMS


def trending_items(index: Index, days: np.ndarray) -> Columns:
    """For the start of each day: the top items, and their shares of each window's interactions."""
    events = index.timeline("shop_events")
    edges = events.before(0, index.calendar.start(days[:, None] - np.array([0, *TRENDING_DAYS])))
    items, shares = [], []
    for stop, *starts in edges:
        counts = np.stack(
            [np.bincount(events["item"][s:stop], minlength=len(index.item_ids)) for s in starts], 1
        )
        # All windows but the longest, so that the newest events count several times.
        heat = counts[:, :-1].sum(axis=1)
        active = np.flatnonzero(heat)
        items.append(active[np.argsort(-heat[active], kind="stable")[:TRENDING_ITEMS]])
        shares.append(counts[items[-1]] / np.maximum(stop - np.array(starts), 1))
    lengths = np.array([len(top) for top in items])
    return {
        "trending_item_ids": lists(index.item_ids.take(np.concatenate(items)), lengths),
        "trending_shares": lists(np.concatenate(shares), lengths),
    }
