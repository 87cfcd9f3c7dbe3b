"""Price states, day by day. An item changes its price at most once a day."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from clicktide.features.simulator.population import Items, ids
from clicktide.features.simulator.shop import Shop
from clicktide.schemas.base import DAY

CUTS = np.arange(5, 51, 5) / 100
FREE_SHIPPING_FROM = 30.0
PROMOTED_SHARE = 0.5
STATE = np.dtype([("cut", "f8"), ("price", "f8"), ("promotion", "?"), ("audience", "i4")])
PRICE_LOG = pa.schema(
    [
        ("item_id", pa.string()),
        ("timestamp", pa.int64()),
        ("price", pa.float64()),
        ("list_price", pa.float64()),
        ("promotion", pa.bool_()),
        ("free_shipping", pa.bool_()),
    ]
)


@dataclass(frozen=True)
class DayPrices:
    """Each item's state before and after its change, which is at second `DAY` if there is none."""

    before: np.ndarray
    after: np.ndarray
    change_second: np.ndarray

    def at(self, items: np.ndarray, seconds: np.ndarray) -> np.ndarray:
        return np.where(seconds >= self.change_second[items], self.after[items], self.before[items])

    def log(self, items: Items, midnight: int) -> pa.Table:
        changed = np.flatnonzero(self.change_second < DAY)
        changed = changed[np.argsort(self.change_second[changed], kind="stable")]
        state = self.after[changed]
        columns = {
            "item_id": ids("i", changed),
            "timestamp": midnight + self.change_second[changed],
            "price": state["price"],
            "list_price": items.list_price[changed],
            "promotion": state["promotion"],
            "free_shipping": state["price"] >= FREE_SHIPPING_FROM,
        }
        return pa.table(columns, schema=PRICE_LOG)


def daily_prices(shop: Shop, items: Items) -> Iterator[DayPrices]:
    yesterday = np.zeros(0, STATE)
    for day in range(shop.days):
        random = shop.random("prices", day)
        count = shop.items_on(day)
        launched = np.arange(count) >= len(yesterday)
        before = np.concatenate([yesterday, np.zeros(count - len(yesterday), STATE)])
        promoted = (random.random(count) < PROMOTED_SHARE) & shop.is_promotion(day)

        # An item at its list price is cut. A cut item mostly goes back, else to another cut.
        after = np.zeros(count, STATE)
        to_list_price = (launched | (before["cut"] > 0)) & (random.random(count) < 0.7)
        to_list_price = (to_list_price | before["promotion"]) & ~promoted
        after["cut"] = np.where(to_list_price, 0, random.choice(CUTS, count))
        after["price"] = np.round(items.list_price[:count] * (1 - after["cut"]), 2)
        after["promotion"] = promoted
        after["audience"] = random.integers(shop.segments, size=count)

        at_midnight = launched | promoted | before["promotion"]
        rate = shop.price_change_rate * np.where(before["cut"] > 0, 3, 1)
        repriced = (random.random(count) < rate) & (after["cut"] != before["cut"])
        second = np.select([at_midnight, repriced], [0, random.integers(DAY, size=count)], DAY)
        yesterday = np.where(second < DAY, after, before)
        yield DayPrices(before, yesterday, second)
