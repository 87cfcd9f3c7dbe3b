"""The checks of a day against recent days. One that has nothing to go on returns None."""

import functools
import math
from collections.abc import Callable

import numpy as np

from clicktide.pipeline.data_gate.evidence import SIGMAS, Past, plausible
from clicktide.pipeline.data_gate.profiles import SKETCH_ITEMS, Profile
from clicktide.pipeline.data_gate.validation import format_drift
from clicktide.pipeline.data_gate.volume import volume
from clicktide.schemas.results import Check

LOWEST_CLICK_RATE = 0.001
"""Assumed where no earlier day says better."""
MOST_PRICE_JUMPS = 0.15
LEAST_OF_USUAL = 0.5
MOST_FORMAT_DRIFT = 0.8

Rule = Callable[[Profile, Past], Check | None]


def rules_for(profile: Profile) -> dict[str, Rule]:
    rules: dict[str, Rule] = {}
    if profile.table != "prices":
        rules |= {"volume": volume, "item ids": item_ids, "user ids": user_ids}
    if profile.table == "impressions":
        rules |= {"clicks": clicks, "click rate": click_rate}
    rules["prices"] = prices
    for column in profile.present if profile.table != "prices" else ():
        rules[f"missing {column}"] = functools.partial(missing_values, column=column)
    return rules


def _usual_clicks(past: Past) -> tuple[float, int]:
    rows = sum(profile.rows for profile in past.references)
    return sum(profile.clicks for profile in past.references) / max(rows, 1), rows


def clicks(profile: Profile, past: Past) -> Check | None:
    expected = profile.rows * (_usual_clicks(past)[0] or LOWEST_CLICK_RATE)
    if profile.clicks or expected < SIGMAS**2:
        return None
    return Check(
        name="clicks",
        passed=False,
        reason=f"None of the {profile.rows:,} impressions was clicked: every label is 0.",
        value=0,
        bound="at least 1",
    )


def click_rate(profile: Profile, past: Past) -> Check | None:
    usual, rows = _usual_clicks(past)
    if not profile.rows or not usual:
        return None

    def with_odds_times(rate: float, factor: float) -> float:
        return rate * factor / (1 - rate + rate * factor)

    usual_low, usual_high = plausible(usual, rows)
    least = with_odds_times(usual_low, 1 / past.gate.click_factor)
    most = with_odds_times(usual_high, past.gate.click_factor)
    rate = profile.clicks / profile.rows
    low, high = plausible(rate, profile.rows)
    return Check(
        name="click rate",
        passed=high >= least and low <= most,
        reason=f"The click rate is {rate:.2%}, against {usual:.2%} on recent days.",
        value=rate,
        bound=f"{least:.2%} to {most:.2%}",
        interval=(low, high),
    )


def missing_values(profile: Profile, past: Past, column: str) -> Check | None:
    """Left out while a column is always full, or always empty, which is most of the time."""
    usual = min((p.present.get(column, 0) / p.rows for p in past.references), default=0)
    share = profile.present[column] / profile.rows
    if not usual or share == 1:
        return None
    visitors = sum(p.visitors for p in past.references)
    least = LEAST_OF_USUAL * plausible(usual, visitors)[0]
    low, high = plausible(share, profile.visitors)
    return Check(
        name=f"missing {column}",
        passed=high >= least,
        reason=f"{column} is missing in {1 - share:.0%} of the {profile.table}, against at most "
        f"{1 - usual:.0%} on recent days.",
        value=1 - share,
        bound=f"at most {1 - least:.0%}",
        interval=(1 - high, 1 - low),
    )


def prices(profile: Profile, past: Past) -> Check | None:
    """Each item against its own last accepted price, so that the mix of items does not matter."""
    changes = profile.log_prices - earlier_log_prices(profile, past)
    changes = changes[np.isfinite(changes)]
    if not len(changes):
        return None
    jumps = changes[np.abs(changes) > math.log(past.gate.price_factor)]
    low, high = plausible(len(jumps) / len(changes), len(changes))
    passed = low <= MOST_PRICE_JUMPS
    reason = (
        f"In the {profile.table} table, {len(jumps):,} of {len(changes):,} items compared have a "
        f"price over {past.gate.price_factor:g} times higher or lower than before"
    )
    if not passed:
        typical = float(np.quantile(jumps, 0.5, method="lower"))
        direction = "higher" if typical > 0 else "lower"
        reason += f", typically {math.exp(abs(typical)):,.0f} times {direction}"
    return Check(
        name="prices",
        passed=passed,
        reason=f"{reason}.",
        value=len(jumps) / len(changes),
        bound=f"at most {MOST_PRICE_JUMPS:.0%} of the items",
        interval=(low, high),
    )


def earlier_log_prices(profile: Profile, past: Past) -> np.ndarray:
    """The last trusted price of each sketched item, or NaN."""
    earlier = np.full(len(profile.items), np.nan)
    if profile.table == "prices":
        trusts = functools.cache(past.trusts)
        for index, days in enumerate(profile.earlier_days):
            for day, price in zip(days, profile.earlier_log_prices[index], strict=True):
                if trusts(day):
                    earlier[index] = price
        return earlier
    for reference in past.references:
        places, found = _find(profile.items, reference)
        found &= np.isfinite(reference.log_prices[places])
        earlier[found] = reference.log_prices[places[found]]
    return earlier


def _find(items: np.ndarray, reference: Profile) -> tuple[np.ndarray, np.ndarray]:
    places = np.minimum(np.searchsorted(reference.items, items), len(reference.items) - 1)
    return places, reference.items[places] == items


def known_items(profile: Profile, past: Past) -> tuple[float, int]:
    """The share of the day's items that recent days had too, and how many items that rests on."""
    references = past.references
    # Above the end of a full sketch, it cannot say whether its day had an item.
    end = min((p.items[-1] for p in references if len(p.items) == SKETCH_ITEMS), default=np.inf)
    items, rows = profile.items[profile.items <= end], profile.item_rows[profile.items <= end]
    if not references or not len(items):
        return 0.0, 0
    known = np.any([_find(items, reference)[1] for reference in references], axis=0)
    # The higher of two shares: many new items that are rarely shown, or one new hit, are no fault.
    return float(max(known.mean(), np.average(known, weights=rows))), len(items)


def item_ids(profile: Profile, past: Past) -> Check | None:
    share, count = known_items(profile, past)
    measures = [past.measures(reference.day) for reference in past.references]
    counts = [measure.get(f"{profile.table}_items_compared", 0) for measure in measures]
    if not count or not sum(counts):
        return None
    shares = [measure.get(f"{profile.table}_items_known", 0) for measure in measures]
    usual = float(np.average(shares, weights=counts))
    least = LEAST_OF_USUAL * plausible(usual, sum(counts))[0]
    low, high = plausible(share, count)
    passed = high >= least
    reason = (
        f"{1 - share:.0%} of the item ids in the {profile.table} are unknown, against "
        f"{1 - usual:.0%} on recent days"
    )
    return Check(
        name="item ids",
        passed=passed,
        reason=f"{reason}." if passed else f"{reason}: their format may have changed.",
        value=1 - share,
        bound=f"at most {1 - least:.0%}",
        interval=(1 - high, 1 - low),
    )


def user_ids(profile: Profile, past: Past) -> Check | None:
    """By the kinds of character alone, since not even a hash of a user id is kept."""

    def has_enough_users(day: Profile) -> bool:
        return day.visitors - (day.rows - day.present.get("user_id", 0)) > SIGMAS**2

    references = [reference for reference in past.references if has_enough_users(reference)]
    if not references or not has_enough_users(profile):
        return None
    drift = format_drift(profile, references[-1], "user_id")
    return Check(
        name="user ids",
        passed=drift <= MOST_FORMAT_DRIFT,
        reason=f"{drift:.0%} of the user ids in the {profile.table} have changed format.",
        value=drift,
        bound=f"at most {MOST_FORMAT_DRIFT:.0%}",
    )
