"""CAEN's State Partition Layer (section 3.3): an item's life, cut where a core attribute moves."""

import numpy as np

from clicktide.features.timeline import TIME_BITS, Timeline, pack
from clicktide.schemas.base import DAY
from clicktide.schemas.examples import MARKET_QUANTILES, price_moved

REFERENCE_STATES = 16
REFERENCE_AGE = 90 * DAY


def partition_states(prices: Timeline, items: int, threshold: float) -> Timeline:
    """Each item's states. Its first, at time 0 and price 0, is the time before any price.

    A move is measured from the price that opened the state, so small moves add up.
    """
    owners, attributes = prices.keys >> TIME_BITS, prices["attributes"]
    opens = np.ones(len(owners), bool)
    opens[1:] = (owners[1:] != owners[:-1]) | (attributes[1:] != attributes[:-1]).any(axis=1)
    # Each decision rests on the one before, so this is a loop; repeated prices stay out of it.
    rows = np.flatnonzero(opens | (prices["price"] != np.roll(prices["price"], 1)))
    decided, state_price = [], 0.0
    for forced, price in zip(opens[rows].tolist(), prices["price"][rows].tolist(), strict=True):
        decided.append(forced or price_moved(price, state_price, threshold))
        if decided[-1]:
            state_price = price
    rows = rows[decided]
    rows = rows[owners[rows] > 0]

    keys = np.concatenate([pack(np.arange(items), 0), prices.keys[rows]])
    order = np.argsort(keys, kind="stable")
    source = np.concatenate([np.zeros(items, int), rows])[order]
    states = Timeline(keys[order], {name: prices[name][source] for name in ("price", "attributes")})
    states.columns["recent_high"] = _recent_high(states)
    return states


def _recent_high(states: Timeline) -> np.ndarray:
    """The highest price of each state and those shortly before: a stand-in for a list price."""
    high = states["price"].copy()
    for back in range(1, min(REFERENCE_STATES, len(high) - 1) + 1):
        same_item = states.keys[back:] >> TIME_BITS == states.keys[:-back] >> TIME_BITS
        since_it_ended = states.keys[back:] - states.keys[1 : len(high) - back + 1]
        earlier = states["price"][:-back] * (same_item & (since_it_ended <= REFERENCE_AGE))
        high[back:] = np.maximum(high[back:], earlier)
    return high


def market_quantiles(prices: np.ndarray, categories: np.ndarray, count: int) -> np.ndarray:
    """[count, quantiles] of the known prices in each category; zeros where it has none."""
    prices, categories = prices[prices > 0], categories[prices > 0]
    # Positive floats sort as their bits do.
    ordered = np.sort(categories.astype(np.int64) << 32 | prices.view(np.int32))
    ordered = np.append(ordered.astype(np.int32).view(np.float32), np.float32(0))
    sizes = np.bincount(categories, minlength=count)[:, None]
    places = np.linspace(0, 1, MARKET_QUANTILES) * np.maximum(sizes - 1, 0)
    firsts = np.cumsum(sizes)[:, None] - sizes
    low, high = (
        ordered[firsts + np.floor(places).astype(int)],
        ordered[firsts + np.ceil(places).astype(int)],
    )
    return ((low + (high - low) * (places % 1)) * (sizes > 0)).astype(np.float32)
