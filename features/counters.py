"""An item's activity before a boundary: the values of `ITEM_COUNTERS`."""

import numpy as np

from clicktide.features.index import Index
from clicktide.features.timeline import Timeline
from clicktide.schemas.base import DAY
from clicktide.schemas.examples import ACTIVITY_DAYS, CLICK_DAYS, ITEM_COUNTERS

# An item with few events is pulled toward the shop as a whole, by this many imagined ones.
PRIOR_INTERACTIONS = 3
PRIOR_IMPRESSIONS = 20


def item_counters(index: Index, items: np.ndarray, boundaries: np.ndarray) -> np.ndarray:
    """[items, counters]"""
    starts = {days: index.calendar.days_before(boundaries, days) for days in ACTIVITY_DAYS}
    starts[0] = boundaries

    def edges(name: str, owners: np.ndarray | int) -> dict[int, np.ndarray]:
        return {days: index.timeline(name).before(owners, at) for days, at in starts.items()}

    counters = {}
    item, shop = edges("item_events", items), edges("shop_events", 0)
    month = ACTIVITY_DAYS[-1]
    for days in ACTIVITY_DAYS:
        count = counters[f"interactions_{days}d"] = item[0] - item[days]
        # The trend compares the item's share of its month with the shop's.
        share = (shop[0] - shop[days] + 1) / (shop[0] - shop[month] + 1)
        counters[f"trend_{days}d"] = np.log(
            (count / share + PRIOR_INTERACTIONS) / (item[0] - item[month] + PRIOR_INTERACTIONS)
        )

    idle = np.full(len(items), float(month))
    active = item[0] > item[month]
    last = index.timeline("item_events").times(item[0][active] - 1)
    idle[active] = (boundaries[active] - last) / DAY
    counters["days_since_interaction"] = idle

    item, shop = edges("item_shown", items), edges("shop_shown", 0)
    for days in CLICK_DAYS:
        shown, clicks = _totals(index.timeline("item_shown"), item[days], item[0])
        shop_shown, shop_clicks = _totals(index.timeline("shop_shown"), shop[days], shop[0])
        prior = (shop_clicks + 1) / (shop_shown + 10)
        rate = (clicks + PRIOR_IMPRESSIONS * prior) / (shown + PRIOR_IMPRESSIONS)
        counters[f"impressions_{days}d"] = shown
        counters[f"ctr_{days}d"] = rate
        counters[f"ctr_lift_{days}d"] = np.log(rate / prior)
    return np.stack([counters[name] for name in ITEM_COUNTERS], axis=1).astype(np.float32)


def _totals(shown: Timeline, starts: np.ndarray, stops: np.ndarray) -> list[np.ndarray]:
    return [shown[name][stops] - shown[name][starts] for name in ("impressions", "clicks")]
