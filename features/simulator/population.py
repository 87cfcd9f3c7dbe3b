"""Users and items. Both are numbered in order of arrival, so a day's are the first so many."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from clicktide.features.simulator.shop import Shop

RECENT_CLICKS = 4
NO_ITEM = -1
AGE_GROUPS = ["18-24", "25-34", "35-49", "50-64", "65+"]


def ids(prefix: str, numbers: np.ndarray, missing: np.ndarray | None = None) -> pa.Array:
    """Text ids such as `u17`."""
    digits = pa.array(numbers, mask=missing).cast(pa.string())
    return pc.binary_join_element_wise(prefix, digits, "")


def _arrivals(shop: Shop, count_on: Callable[[int], int]) -> np.ndarray:
    """The midnight at which each user or item first appears."""
    days = range(shop.days)
    arriving = np.diff([count_on(day) for day in days], prepend=0)
    return np.repeat([shop.midnight(day) for day in days], arriving)


class Users:
    def __init__(self, shop: Shop) -> None:
        self.arrival = _arrivals(shop, shop.users_on)
        count = len(self.arrival)
        self.activity = shop.random("activity").lognormal(0, 0.6, count)
        self.segment = shop.random("segment").integers(shop.segments, size=count, dtype=np.int32)
        # Segment s owns the categories s, s + segments, s + 2 * segments, ...
        owned = (shop.categories - 1 - self.segment) // shop.segments + 1
        choice = (shop.random("favourites").random((count, 2)) * owned[:, None]).astype(np.int32)
        self.favourites = self.segment[:, None] + shop.segments * choice
        sensitive = shop.random("sensitive").random(count) < np.where(self.segment % 2, 0.1, 0.9)
        self.price_sensitivity = np.where(
            sensitive, shop.sensitive_price_effect, shop.insensitive_price_effect
        )
        self.age_group = shop.random("age").integers(len(AGE_GROUPS), size=count, dtype=np.int32)
        self.coupons = shop.random("coupons").poisson(np.where(sensitive, 3.0, 1.0))
        self.recent = np.full((count, RECENT_CLICKS), NO_ITEM, np.int32)

    def remember(self, users: np.ndarray, items: np.ndarray, random: np.random.Generator) -> None:
        """Each click takes the place of a random earlier one, so interest fades."""
        self.recent[users, random.integers(RECENT_CLICKS, size=len(users))] = items

    def table(self) -> pa.Table:
        return pa.table(
            {
                "user_id": ids("u", np.arange(len(self.arrival))),
                "valid_from": self.arrival,
                "age_group": pa.array(AGE_GROUPS).take(self.age_group),
                "coupons": self.coupons,
            }
        )

    def truth(self) -> pa.Table:
        return pa.table(
            {
                "user_id": ids("u", np.arange(len(self.arrival))),
                "price_sensitivity": self.price_sensitivity,
                "segment": self.segment,
            }
        )


class Items:
    def __init__(self, shop: Shop) -> None:
        self.arrival = _arrivals(shop, shop.items_on)
        count = len(self.arrival)
        self.category = shop.random("category").integers(
            shop.categories, size=count, dtype=np.int32
        )
        fame = shop.random("fame").normal(size=count)
        self.exposure = np.exp(shop.popularity_skew * fame)
        # Much-shown items tend to be good ones. The variance is 1.
        self.quality = 0.3 * fame + np.sqrt(0.91) * shop.random("quality").normal(size=count)
        self.list_price = np.ceil(shop.random("price").lognormal(3.2, 0.7, count)) + 0.99

    def table(self) -> pa.Table:
        return pa.table(
            {
                "item_id": ids("i", np.arange(len(self.arrival))),
                "valid_from": self.arrival,
                "category": ids("c", self.category),
            }
        )
