"""Building blocks of the config."""

import re
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, PlainSerializer

HOUR = 3600
DAY = 24 * HOUR
_UNITS = {"w": 7 * DAY, "d": DAY, "h": HOUR, "m": 60, "s": 1}


class Section(BaseModel):
    """A part of the config. Unknown keys are errors."""

    model_config = ConfigDict(extra="forbid", frozen=True)


def parse_duration(value: object) -> int:
    """Seconds in a duration such as `7d`. Only 0 may go without a unit."""
    if value in (0, "0"):
        return 0
    match = re.fullmatch(r"(\d{1,9})\s*([wdhms])", str(value).strip())
    if not match:
        raise ValueError(f"expected a duration such as 7d, 12h, 30m or 0, got {value!r}")
    return int(match[1]) * _UNITS[match[2]]


def format_duration(seconds: int) -> str:
    unit = next(unit for unit in "dhms" if seconds % _UNITS[unit] == 0)
    return f"{seconds // _UNITS[unit]}{unit}"


Duration = Annotated[int, BeforeValidator(parse_duration), PlainSerializer(format_duration)]
"""Written as `7d`, held as seconds."""
