"""Local days and snapshot boundaries. A day is a count of days since 1970-01-01."""

import datetime
import functools
import zoneinfo
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from clicktide.schemas.base import DAY

_EPOCH = datetime.date(1970, 1, 1)
_FIRST_DAY, _LAST_DAY = -800, 50_000


def to_date(day: int) -> datetime.date:
    return _EPOCH + datetime.timedelta(days=int(day))


def to_day(date: datetime.date) -> int:
    return (date - _EPOCH).days


@functools.cache
def _day_starts(timezone: str) -> np.ndarray:
    midnight = datetime.time(tzinfo=zoneinfo.ZoneInfo(timezone))
    dates = map(to_date, range(_FIRST_DAY, _LAST_DAY))
    return np.array([datetime.datetime.combine(d, midnight).timestamp() for d in dates], np.int64)


@dataclass(frozen=True)
class Calendar:
    timezone: str = "UTC"

    def start(self, days: ArrayLike) -> np.ndarray:
        return _day_starts(self.timezone)[np.asarray(days) - _FIRST_DAY]

    def day(self, times: ArrayLike) -> np.ndarray:
        return np.searchsorted(_day_starts(self.timezone), times, side="right") - 1 + _FIRST_DAY

    def boundary(self, times: ArrayLike, every: int) -> np.ndarray:
        """The last snapshot boundary at or before each time."""
        times = np.asarray(times)
        if every == 0:
            return times
        start = self.start(self.day(times))
        # The extra hour of a 25-hour day belongs to its last interval.
        return start + np.minimum((times - start) // every * every, DAY - every)

    def days_before(self, times: np.ndarray, days: int) -> np.ndarray:
        """The same time of day, that many days earlier."""
        day = self.day(times)
        return self.start(day - days) + (times - self.start(day))
