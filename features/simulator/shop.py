"""The simulator's settings."""

import calendar
import datetime
import zlib
from dataclasses import dataclass

import numpy as np

from clicktide.schemas.errors import InputError

_COUNTS = [
    "users",
    "items",
    "categories",
    "segments",
    "days",
    "impressions_per_day",
    "request_size",
]
_SHARES = [
    "new_users",
    "new_items",
    "anonymous_share",
    "taste_share",
    "repeat_share",
    "price_change_rate",
]


@dataclass(frozen=True)
class Shop:
    """Sizes, traffic and the strength of each effect. The defaults suit the demo."""

    users: int = 2_000
    """On the first day, like `items`."""
    items: int = 500
    categories: int = 12
    segments: int = 4
    """Hidden groups of users. Each has its own categories; even ones are mostly price-sensitive."""
    days: int = 14
    impressions_per_day: int = 15_000
    """Averaged over a week, promotion days apart."""
    seed: int = 0
    start: datetime.date = datetime.date(2025, 3, 3)

    request_size: int = 6
    anonymous_share: float = 0.05
    new_users: float = 0.01
    """Arrivals each day as a share of the first day's number, like `new_items`."""
    new_items: float = 0.01
    popularity_skew: float = 1.2
    """The standard deviation of an item's log exposure."""
    taste_share: float = 0.25
    """Slots filled from one of the user's two favourite categories."""
    repeat_share: float = 0.05
    """Slots filled with an item that the user clicked lately."""
    weekend_traffic: float = 1.3
    price_change_rate: float = 0.09
    """The daily chance that an item at its list price is cut. A cut ends three times as fast."""
    promotion_every: int = 9
    """Days from one shop-wide promotion to the next. 0 means none."""

    # The terms of a click's log-odds:
    base_logit: float = -2.92
    quality_effect: float = 0.5
    taste_effect: float = 1.2
    repeat_effect: float = 1.0
    position_effect: float = 0.4
    """Lost per unit of log position."""
    sensitive_price_effect: float = 1.8
    """Gained from a 30% cut, like `insensitive_price_effect`."""
    insensitive_price_effect: float = 0.45
    audience_effect: float = 0.0
    """Gained where the item's price state appeals to the user's segment."""

    def __post_init__(self) -> None:
        for name in _COUNTS:
            if (count := getattr(self, name)) < 1:
                raise InputError(f"a shop's {name} must be 1 or more, got {count}")
        for name in _SHARES:
            if not 0 <= (share := getattr(self, name)) <= 1:
                raise InputError(f"a shop's {name} must be from 0 to 1, got {share}")
        for name in ("seed", "promotion_every", "weekend_traffic"):
            if (value := getattr(self, name)) < 0:
                raise InputError(f"a shop's {name} must not be negative, got {value}")
        if self.categories < self.segments:
            raise InputError(
                f"a shop needs a category for each of its {self.segments} segments, "
                f"got {self.categories}"
            )

    def random(self, purpose: str, day: int = 0) -> np.random.Generator:
        """A stream for one purpose and day, so that drawing more for one moves no other."""
        return np.random.default_rng([self.seed, zlib.crc32(purpose.encode()), day])

    def date(self, day: int) -> datetime.date:
        return self.start + datetime.timedelta(days=day)

    def midnight(self, day: int) -> int:
        """The day's start in Unix seconds. The shop lives in UTC."""
        return calendar.timegm(self.date(day).timetuple())

    def users_on(self, day: int) -> int:
        return self.users + int(self.users * self.new_users * day)

    def items_on(self, day: int) -> int:
        return self.items + int(self.items * self.new_items * day)

    def is_promotion(self, day: int) -> bool:
        return self.promotion_every > 0 and (day + 1) % self.promotion_every == 0


AUDIENCE_SHOP = Shop(
    users=1_500,
    items=120,
    categories=4,
    days=20,
    impressions_per_day=20_000,
    anonymous_share=0.0,
    new_users=0.0,
    new_items=0.0,
    popularity_skew=0.2,
    taste_share=0.0,
    repeat_share=0.0,
    price_change_rate=0.13,
    promotion_every=0,
    base_logit=-3.4,
    quality_effect=0.1,
    taste_effect=1.4,
    repeat_effect=0.0,
    position_effect=0.1,
    sensitive_price_effect=0.2,
    insensitive_price_effect=0.2,
    audience_effect=2.4,
)
"""A shop where the signal is who clicked at which price: each price state has its own audience."""
