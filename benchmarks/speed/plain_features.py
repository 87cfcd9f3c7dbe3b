"""The ranker's features, as docs/features.md defines them, with a Python object for each row.

It covers what the simulator writes, in UTC and with the default `features`, and validates nothing.
"""

import hashlib
import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from operator import itemgetter
from typing import Any

import numpy as np

from clicktide.schemas.base import DAY
from clicktide.schemas.examples import (
    ACTIVITY_DAYS,
    CLICK_DAYS,
    ITEM_COUNTERS,
    MARKET_QUANTILES,
    price_moved,
)
from clicktide.schemas.features import Features

Row = dict[str, Any]
Markets = Mapping[tuple[str, int], list[float]]
Traffic = Mapping[tuple[int, int], int]
"""Impressions by (day, clicked)."""

FEATURES = Features()
NO_PRICE = {"timestamp": 0, "price": 0.0, "list_price": 0.0}
time_of = itemgetter("timestamp")


def day_and_label(row: Row) -> tuple[int, int]:
    return row["timestamp"] // DAY, row["clicked"]


def with_history(rows: list[Row], categories: Mapping[str, str]) -> Iterator[Row]:
    """One user's impressions, each with the clicks before it."""
    clicks = _clicks(row for row in rows if row["user_id"])
    for row in rows:
        time = row["timestamp"]
        boundary = time - time % DAY
        example = row | {"user_id": row["user_id"] or "", "snapshot_time": boundary, "weight": 1.0}
        for prefix, start, stop in (("history", 0, boundary), ("recent", boundary, time)):
            events = _between(clicks, start, stop)[-FEATURES.history :]
            example[f"{prefix}_item_ids"] = [event["item_id"] for event in events]
            example[f"{prefix}_timestamps"] = [event["timestamp"] for event in events]
            example[f"{prefix}_categories"] = [categories[event["item_id"]] for event in events]
        yield example


def prices_at_midnight(prices: Iterable[Row], last_day: int) -> Iterator[tuple[int, float]]:
    """One item's price at the start of each day."""
    ordered = sorted(prices, key=time_of)
    for day in range(ordered[0]["timestamp"] // DAY + 1, last_day + 1):
        yield day, _between(ordered, 0, day * DAY)[-1]["price"]


def quantiles(prices: Iterable[float]) -> list[float]:
    return np.quantile(list(prices), np.linspace(0, 1, MARKET_QUANTILES)).tolist()


def with_item(
    rows: list[Row], prices: Iterable[Row], category: str, markets: Markets, shop: Traffic
) -> Iterator[Row]:
    """One item's impressions, each with the item's context, which is built once for each day."""
    clicks, traffic = _clicks(rows), Counter(map(day_and_label, rows))
    ordered = [NO_PRICE, *sorted(prices, key=time_of)]

    def market(time: int) -> list[float]:
        return markets.get((category, time // DAY), [0.0] * MARKET_QUANTILES)

    contexts = {}
    for boundary in {row["snapshot_time"] for row in rows}:
        context = {"category": category, "available": 1, "market": market(boundary)}
        context["item_counters"] = _counters(clicks, traffic, shop, boundary)
        context["state_attributes"] = []
        for state in _states(_between(ordered, 0, boundary), clicks, boundary):
            state["markets"] = market(max(state["starts"][0], boundary - FEATURES.state_window))
            for name, values in state.items():
                context.setdefault(f"state_{name}", []).extend(values)
        contexts[boundary] = context
    for row in rows:
        yield row | contexts[row["snapshot_time"]]


def _clicks(rows: Iterable[Row]) -> list[Row]:
    def order(row: Row) -> tuple[int, int]:
        text = f"{row['user_id'] or ''}|{row['item_id']}|{row['timestamp']}"
        return row["timestamp"], int.from_bytes(hashlib.md5(text.encode()).digest()[:8], "little")

    return sorted((row for row in rows if row["clicked"]), key=order)


def _between(rows: list[Row], start: int, stop: int) -> list[Row]:
    return rows[bisect_left(rows, start, key=time_of) : bisect_left(rows, stop, key=time_of)]


def _states(prices: list[Row], clicks: list[Row], boundary: int) -> list[Row]:
    opened = prices[:1]
    for row in prices:
        if price_moved(row["price"], opened[-1]["price"], FEATURES.price_threshold):
            opened.append(row)
    window, states = boundary - FEATURES.state_window, []
    for row, end in zip(opened, [*map(time_of, opened[1:]), boundary], strict=True):
        events = _between(clicks, max(row["timestamp"], window), end)
        if end > window and (row["price"] or events or end == boundary):
            users = [event["user_id"] for event in events if event["user_id"]]
            states.append(
                {
                    "starts": [row["timestamp"] or window],
                    "prices": [row["price"]],
                    "reference_prices": [_between(prices, 0, end)[-1]["list_price"]],
                    "interactions": [len(events)],
                    "user_counts": [min(len(users), FEATURES.state_users)],
                    "user_ids": users[-FEATURES.state_users :],
                }
            )
    return states[-FEATURES.states :]


def _counters(clicks: list[Row], item: Traffic, shop: Traffic, boundary: int) -> list[float]:
    today, month = boundary // DAY, ACTIVITY_DAYS[-1]

    def total(traffic: Traffic, days: int, clicked: int = 1) -> int:
        return sum(traffic.get((day, clicked), 0) for day in range(today - days, today))

    own, everyone = ({days: total(t, days) for days in ACTIVITY_DAYS} for t in (item, shop))
    last = _between(clicks, boundary - month * DAY, boundary)[-1:]
    values = {"days_since_interaction": (boundary - time_of(last[0])) / DAY if last else month}
    for days in ACTIVITY_DAYS:
        share = (everyone[days] + 1) / (everyone[month] + 1)
        values[f"interactions_{days}d"] = own[days]
        values[f"trend_{days}d"] = math.log((own[days] / share + 3) / (own[month] + 3))
    for days in CLICK_DAYS:
        shown = own[days] + total(item, days, clicked=0)
        prior = (everyone[days] + 1) / (everyone[days] + total(shop, days, clicked=0) + 10)
        rate = (own[days] + 20 * prior) / (shown + 20)
        values[f"impressions_{days}d"] = shown
        values[f"ctr_{days}d"] = rate
        values[f"ctr_lift_{days}d"] = math.log(rate / prior)
    return [values[name] for name in ITEM_COUNTERS]
