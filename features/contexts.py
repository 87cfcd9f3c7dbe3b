"""Users' and items' contexts, point in time, for whole batches. See `schemas.examples`."""

import numpy as np
import pyarrow as pa

from clicktide.features.counters import item_counters
from clicktide.features.index import Index
from clicktide.features.timeline import lists, spans
from clicktide.schemas.base import DAY

Columns = dict[str, np.ndarray | pa.Array]


def user_contexts(index: Index, users: np.ndarray, boundaries: np.ndarray) -> Columns:
    return {
        **_events(index, "history", users, boundaries, since=0, before=boundaries),
        **_own_columns(index, "users", index.timeline("users").latest(users, boundaries)),
    }


def recent_events(index: Index, users: np.ndarray, times: np.ndarray) -> Columns:
    """What each user did between the snapshot and each time."""
    boundaries = index.boundary(times)
    return _events(index, "recent", users, boundaries, since=boundaries, before=times)


def item_profiles(index: Index, items: np.ndarray, boundaries: np.ndarray) -> Columns:
    """The part of an item's context that the retriever needs too."""
    profiles = index.timeline("items")
    rows = profiles.latest(items, boundaries)
    return {
        "category": index.categories.take(profiles["category"][rows]),
        "available": profiles["available"][rows],
        "item_counters": lists(item_counters(index, items, boundaries), np.ones(len(items), int)),
        **_own_columns(index, "items", rows),
    }


def item_contexts(index: Index, items: np.ndarray, boundaries: np.ndarray) -> Columns:
    return {
        **item_profiles(index, items, boundaries),
        "market": lists(index.market(items, boundaries), np.ones(len(items), int)),
        **_states(index, items, boundaries),
        **(_visitors(index, items, boundaries) if index.features.item_users else {}),
    }


def _events(
    index: Index,
    prefix: str,
    users: np.ndarray,
    boundaries: np.ndarray,
    since: np.ndarray | int,
    before: np.ndarray,
) -> Columns:
    events = index.timeline("user_events")
    stops = events.before(users, before)
    starts = np.maximum(events.before(users, since), stops - index.features.history)
    rows, owners = spans(starts, stops)
    items = events["item"][rows]
    categories = index.category(items, boundaries[owners])
    return {
        f"{prefix}_item_ids": lists(index.item_ids.take(items), stops - starts),
        f"{prefix}_timestamps": lists(events.times(rows), stops - starts),
        f"{prefix}_categories": lists(index.categories.take(categories), stops - starts),
    }


def _own_columns(index: Index, table: str, rows: np.ndarray) -> Columns:
    profiles = index.table(table)
    names = [name for name in profiles.column_names if name.startswith("column/")]
    return {name: profiles[name].take(rows).combine_chunks() for name in names}


def _visitors(index: Index, items: np.ndarray, boundaries: np.ndarray) -> Columns:
    features, users = index.features, index.timeline("item_users")
    windows = index.calendar.days_before(boundaries, features.state_window // DAY)
    stops = users.before(items, boundaries)
    starts = np.maximum(users.before(items, windows), stops - features.item_users)
    rows, _ = spans(starts, stops)
    return {
        "item_user_ids": lists(index.user_ids.take(users["user"][rows]), stops - starts),
        "item_user_timestamps": lists(users.times(rows), stops - starts),
    }


def _states(index: Index, items: np.ndarray, boundaries: np.ndarray) -> Columns:
    features, states = index.features, index.timeline("states")
    windows = index.calendar.days_before(boundaries, features.state_window // DAY)
    # The state in force when the window opens, and those that start in it.
    stops = states.before(items, np.maximum(boundaries, 1))
    oldest = states.before(items, np.maximum(windows + 1, 1)) - 1
    rows, owners = spans(np.maximum(oldest, stops - features.states), stops)

    is_last = rows == stops[owners] - 1
    since = np.maximum(states.times(rows), windows[owners])
    before = np.where(is_last, boundaries[owners], states.times(np.where(is_last, rows, rows + 1)))
    events = index.timeline("item_events")
    interactions = events.before(items[owners], before) - events.before(items[owners], since)

    # The time before an item's first price is a state only if something happened in it.
    priced = states["price"][rows] > 0
    kept = priced | is_last | (interactions > 0)
    rows, owners, since, before, interactions, priced = (
        values[kept] for values in (rows, owners, since, before, interactions, priced)
    )
    counts = np.bincount(owners, minlength=len(items))
    state_items = items[owners]

    users = index.timeline("item_users")
    user_stops = users.before(state_items, before)
    user_starts = np.maximum(users.before(state_items, since), user_stops - features.state_users)
    user_rows, user_states = spans(user_starts, user_stops)

    prices = index.timeline("prices")
    list_prices = prices["list_price"][prices.latest(state_items, before - 1)]
    references = np.where(list_prices > 0, list_prices, states["recent_high"][rows])
    return {
        "state_starts": lists(np.where(priced, states.times(rows), since), counts),
        "state_prices": lists(states["price"][rows], counts),
        "state_reference_prices": lists(references, counts),
        "state_interactions": lists(interactions, counts),
        "state_user_counts": lists(user_stops - user_starts, counts),
        "state_markets": lists(index.market(state_items, since), counts),
        "state_attributes": lists(states["attributes"][rows], counts),
        "state_user_ids": lists(
            index.user_ids.take(users["user"][user_rows]),
            np.bincount(owners[user_states], minlength=len(items)),
        ),
    }
