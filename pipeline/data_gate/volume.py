"""Whether a day has about as many rows as its weekday and the recent level suggest."""

import math
from statistics import median, median_low

from clicktide.features.calendar import to_date
from clicktide.pipeline.data_gate.evidence import SIGMAS, Past
from clicktide.pipeline.data_gate.profiles import Profile
from clicktide.schemas.results import Check

SHORT_LEVEL_DAYS = 3
LONG_LEVEL_DAYS = 14
UNSEEN_WEEKEND = 0.57
MOST_FROM_ONE_WEEK = 1.5


def volume(profile: Profile, past: Past) -> Check | None:
    """There is no upper bound: a sale can bring any number of visitors."""
    references = past.references
    if len(references) < SHORT_LEVEL_DAYS:
        return None
    factors = _weekday_factors(past, references, profile.day)
    levels = [p.rows / (factors[p.day % 7] or 1) for p in references]
    # The lower of two levels: the short one follows a decline, the long one forgets a promotion.
    level = min(median_low(levels[-SHORT_LEVEL_DAYS:]), median_low(levels[-LONG_LEVEL_DAYS:]))
    expected = level * factors[profile.day % 7]
    # Visitors come independently and their rows do not, so it is visitors that set the noise.
    visitors = expected * median(p.visitors / p.rows for p in references)
    if visitors <= SIGMAS**2:
        return None
    least = expected * min(past.gate.min_volume, 1 - SIGMAS / math.sqrt(visitors))
    passed = profile.rows >= least
    reason = (
        f"The day has {profile.rows:,} {profile.table}, {profile.rows / expected:.0%} of the "
        f"{expected:,.0f} expected on a {to_date(profile.day):%A}"
    )
    return Check(
        name="volume",
        passed=passed,
        reason=f"{reason}." if passed else f"{reason}: rows seem to be missing.",
        value=profile.rows,
        bound=f"at least {math.ceil(least):,}",
    )


def _weekday_factors(past: Past, references: list[Profile], today: int) -> list[float]:
    """Each weekday's rows relative to the days around it, indexed by day % 7."""
    rows = {profile.day: profile.rows for profile in past.profiles}
    trusted = {profile.day for profile in references}
    ratios = {}
    for day in range(min(rows), today):
        if around := [p.rows for p in references if abs(p.day - day) <= 3]:
            ratios[day] = rows.get(day, 0) / median(around)

    factors = []
    for weekday in range(7):
        seen = {day: ratio for day, ratio in ratios.items() if day % 7 == weekday}
        if not seen:
            factors.append(UNSEEN_WEEKEND if to_date(weekday).weekday() >= 5 else 1.0)
            continue
        # A weekday that was quiet the last two times is a quiet weekday, even if it was refused.
        estimates = [max(list(seen.values())[-2:])]
        accepted = [ratio for day, ratio in seen.items() if day in trusted]
        if accepted:
            estimates.append(median_low(accepted))
        if len(accepted) < 2:
            estimates.append(MOST_FROM_ONE_WEEK)  # one busy day may have been a promotion
        factors.append(min(estimates))
    return factors
