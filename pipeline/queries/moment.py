"""The time that a query is asked at."""

import datetime
import math
import time
import zoneinfo
from typing import Literal

from pydantic import BaseModel

from clicktide.pipeline.times import Time, to_seconds
from clicktide.schemas.base import DAY
from clicktide.schemas.config import Config

FRESH = 3 * DAY
"""Beyond this, every event in a snapshot looks so old that scores say little."""
_REASONS = {
    "given": "as given",
    "now": "which is now",
    "snapshot": f"the snapshot's time, since that is over {FRESH // DAY} days old",
    "recent": "just after the last recent event, since the snapshot is stale",
}


class Moment(BaseModel):
    timestamp: int
    time: datetime.datetime
    source: Literal["given", "now", "snapshot", "recent"]

    def render(self) -> str:
        return f"{self.time:%Y-%m-%d %H:%M:%S %Z}, {_REASONS[self.source]}"


def choose_moment(
    config: Config, at: Time | None, snapshot_time: int | None, last_event: int = 0
) -> Moment:
    """`at`, else now, unless the snapshot is stale."""
    source: Literal["given", "now", "snapshot", "recent"] = "now"
    seconds = math.ceil(time.time())
    if at is not None:
        source, seconds = "given", to_seconds(at, config.timezone, "--at")
    elif snapshot_time is not None and seconds - snapshot_time > FRESH:
        source = "snapshot" if last_event < snapshot_time else "recent"
        seconds = max(snapshot_time, last_event + 1)
    local = datetime.datetime.fromtimestamp(seconds, zoneinfo.ZoneInfo(config.timezone))
    return Moment(timestamp=seconds, time=local, source=source)
