"""Times as people give them to commands."""

import datetime
import re
import zoneinfo

from clicktide.schemas.errors import InputError

Time = int | str | datetime.date | datetime.datetime


def to_seconds(value: Time, timezone: str, option: str) -> int:
    """Unix seconds, or ISO 8601 text. A time without a zone is in the config's."""
    text = value.isoformat() if isinstance(value, datetime.date) else str(value).strip()
    try:
        # Eight digits are an ISO date, such as 20250301.
        if re.fullmatch(r"\d+", text) and len(text) != 8:
            seconds = int(text)
        else:
            moment = datetime.datetime.fromisoformat(text)
            seconds = int(
                moment.replace(tzinfo=moment.tzinfo or zoneinfo.ZoneInfo(timezone)).timestamp()
            )
    except ValueError:
        seconds = -1
    if not 0 <= seconds < 2**32:
        raise InputError(
            f"{option}: expected a time such as 2025-03-01, 2025-03-01T12:00 or Unix seconds, "
            f"got {value!r}"
        )
    return seconds
