"""One day's requests: who comes, what the shop's old ranker shows, and what is clicked."""

import math
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from clicktide.features.simulator.population import NO_ITEM, RECENT_CLICKS, Items, Users, ids
from clicktide.features.simulator.pricing import DayPrices
from clicktide.features.simulator.shop import Shop
from clicktide.schemas.base import DAY

BATCH_ROWS = 250_000
PROMOTION_TRAFFIC = 1.4
# The share of a day's requests that have come by 0:00, 6:00, 12:00, 18:00 and 24:00.
DAY_CURVE = [0.0, 0.08, 0.33, 0.63, 1.0]
IMPRESSION_LOG = pa.schema(
    [
        ("user_id", pa.string()),
        ("item_id", pa.string()),
        ("timestamp", pa.int64()),
        ("clicked", pa.int8()),
        ("request_id", pa.string()),
        ("price", pa.float64()),
        ("position", pa.int32()),
        ("baseline_score", pa.float32()),
    ]
)


def _sigmoid(logit: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-logit))


class Traffic:
    """Shapes below: R requests, S slots in each."""

    def __init__(self, shop: Shop, users: Users, items: Items, day: int, prices: DayPrices) -> None:
        self.shop, self.users, self.items, self.day, self.prices = shop, users, items, day, prices
        self.random = shop.random("traffic", day)
        self.user_edges = np.cumsum(users.activity[: shop.users_on(day)])
        # Items lie on a line, grouped by category, each as wide as its exposure.
        category = items.category[: shop.items_on(day)]
        self.item_order = np.argsort(category, kind="stable")
        self.item_edges = np.cumsum(items.exposure[self.item_order])
        widths = np.bincount(category, items.exposure[: len(category)], shop.categories)
        self.category_edges = np.concatenate([[0], np.cumsum(widths)])

    def batches(self) -> Iterator[pa.Table]:
        """The day's impressions in time order. Clicks shape the batches after their own."""
        shop = self.shop
        weekday = shop.impressions_per_day * 7 / (5 + 2 * shop.weekend_traffic)
        rows = weekday * (shop.weekend_traffic if shop.date(self.day).weekday() >= 5 else 1)
        rows *= PROMOTION_TRAFFIC if shop.is_promotion(self.day) else 1
        requests = math.ceil(rows * self.random.uniform(0.97, 1.03) / shop.request_size)
        step = math.ceil(BATCH_ROWS / shop.request_size)
        for first in range(0, requests, step):
            numbers = np.arange(first, min(first + step, requests))
            progress = (numbers + self.random.random(len(numbers))) / requests
            seconds = np.interp(progress, DAY_CURVE, np.linspace(0, DAY, len(DAY_CURVE)))
            yield self._serve(numbers, seconds.astype(np.int64))

    def _serve(self, requests: np.ndarray, seconds: np.ndarray) -> pa.Table:
        shop, random = self.shop, self.random
        visitors = self.user_edges.searchsorted(random.random(len(requests)) * self.user_edges[-1])
        anonymous = random.random(len(requests)) < shop.anonymous_share
        slots, scores = self._old_ranker(self._candidates(visitors))

        # An item drawn twice for a request is shown once. [R, S] -> [rows]
        shown = ~np.tril(slots[:, :, None] == slots[:, None, :], -1).any(axis=2)
        request = np.nonzero(shown)[0]
        user, item, position = visitors[request], slots[shown], shown.cumsum(axis=1)[shown]
        state = self.prices.at(item, seconds[request])
        clicked = random.random(len(item)) < self._click_rate(user, item, position, state)
        self.users.remember(user[clicked], item[clicked], random)
        columns = {
            "user_id": ids("u", user, missing=anonymous[request]),
            "item_id": ids("i", item),
            "timestamp": shop.midnight(self.day) + seconds[request],
            "clicked": clicked.astype(np.int8),
            "request_id": ids(f"r{self.day}-", requests[request]),
            "price": state["price"],
            "position": position,
            "baseline_score": scores[shown].astype(np.float32),
        }
        return pa.table(columns, schema=IMPRESSION_LOG)

    def _candidates(self, visitors: np.ndarray) -> np.ndarray:
        """[R, S] items: by exposure, from a favourite category, or clicked before."""
        shop, random, user = self.shop, self.random, visitors[:, None]
        shape = (len(visitors), shop.request_size)
        source = random.random(shape)
        favourite = self.users.favourites[user, random.integers(2, size=shape)]
        by_taste = source < shop.taste_share
        low = np.where(by_taste, self.category_edges[favourite], 0)
        high = np.where(by_taste, self.category_edges[favourite + 1], self.category_edges[-1])
        place = self.item_edges.searchsorted(random.uniform(low, high))
        drawn = self.item_order.take(place, mode="clip")
        recent = self.users.recent[user, random.integers(RECENT_CLICKS, size=shape)]
        return np.where((source >= 1 - shop.repeat_share) & (recent != NO_ITEM), recent, drawn)

    def _old_ranker(self, slots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The slots, best first, and their scores. It sees item quality through much noise."""
        guess = self.items.quality[slots] + self.random.normal(0, 1.5, slots.shape)
        order = np.argsort(-guess, axis=1)
        scores = _sigmoid(0.2 * np.take_along_axis(guess, order, axis=1) - 2)
        return np.take_along_axis(slots, order, axis=1), scores

    def _click_rate(
        self, user: np.ndarray, item: np.ndarray, position: np.ndarray, state: np.ndarray
    ) -> np.ndarray:
        shop, users = self.shop, self.users
        favourite = (users.favourites[user] == self.items.category[item, None]).any(axis=1)
        clicked_lately = (users.recent[user] == item[:, None]).any(axis=1)
        return _sigmoid(
            shop.base_logit
            + shop.quality_effect * self.items.quality[item]
            + shop.taste_effect * favourite
            + shop.repeat_effect * clicked_lately
            - shop.position_effect * np.log(position)
            + users.price_sensitivity[user] * state["cut"] / 0.3
            + shop.audience_effect * (state["audience"] == users.segment[user])
        )
