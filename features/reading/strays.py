"""Finds events whose times cannot be right, such as a device's unset or runaway clock."""

import time

import numpy as np

from clicktide.features.reading.engine import Engine
from clicktide.schemas.base import DAY

_MICROS_A_DAY = DAY * 10**6
_YEAR = 365
_EDGE_SHARE = 0.01
"""At most this share of the rows at either end can be strays."""
_THIN_SHARE = 0.05
"""A tail with less than this share of a usual day's rows is too thin to be a real day."""


def reject_strays(engine: Engine) -> None:
    """Give a reason to each row of `parsed` that lies apart from the log in time."""
    day = f"floor(timestamp / {_MICROS_A_DAY})::BIGINT"
    counts = engine.run(f"SELECT {day}, count(*) FROM parsed WHERE _reason IS NULL GROUP BY 1")
    tomorrow = int(time.time()) // DAY + 1
    first, last = plausible_days({d: rows for d, rows in counts if 0 <= d <= tomorrow})
    if all(first <= day <= last for day, _ in counts):
        return
    engine.run(f"""
        UPDATE parsed SET
            _reason = CASE WHEN {day} > {tomorrow} THEN 'timestamp is in the future'
                WHEN {day} < {max(first, 0)} THEN 'timestamp is long before the rest of the log'
                ELSE 'timestamp is long after the rest of the log' END,
            _row = json_object('user_id', user_id, 'item_id', item_id,
                'timestamp', TRY(make_timestamp(timestamp)::TEXT || 'Z'))
        WHERE _reason IS NULL AND {day} NOT BETWEEN {first} AND {last}""")


def plausible_days(counts: dict[int, int]) -> tuple[int, int]:
    """The first and last day of the log proper, from the rows of each day since 1970.

    Gaps are judged against the log's own bulk, so a sparse log of decades keeps its thin ends.
    """
    if sum(rows for day, rows in counts.items() if day > 20 * _YEAR) > _EDGE_SHARE * sum(
        counts.values()
    ):
        counts = {day: rows for day, rows in counts.items() if day > _YEAR}
    if not counts:
        return 0, -1
    days, rows = np.array(sorted(counts.items())).T
    through, total = np.cumsum(rows), rows.sum()
    edge = max(_EDGE_SHARE * total, 1 if total >= 10 else 0)
    low, high = np.searchsorted(through, edge, "right"), np.searchsorted(through, total - edge)
    gaps = np.diff(days)  # gaps[n] lies between days n and n + 1
    far = gaps > max(_YEAR, days[high] - days[low])
    unusual = gaps > max(7, 3 * gaps[low:high].max(initial=0))
    thin = total - through[:-1] <= max(3, _THIN_SHARE * np.median(rows[low : high + 1]))
    before = np.flatnonzero(far[:low])
    after = np.flatnonzero((far | (unusual & thin))[high:])
    first = days[before[-1] + 1] if before.size else days[0]
    return int(first), int(days[high + after[0]] if after.size else days[-1])
