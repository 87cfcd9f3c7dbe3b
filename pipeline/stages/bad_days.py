"""Finds the evaluation days on which the live model collapses.

One bad day among seven moves their joint AUC too little to show, and a hold lasts until the day is
repaired, so it must not fall on that day's healthy neighbours.
"""

from collections.abc import Iterable
from pathlib import Path

from clicktide.features.calendar import Calendar, to_date, to_day
from clicktide.pipeline.evaluation.measure import measure, model_rows
from clicktide.pipeline.evaluation.rows import Predictions
from clicktide.pipeline.evaluation.view import Slice
from clicktide.pipeline.model_gate import CHANCE
from clicktide.schemas.stored import Card


def unproven_days(days: range, live: Iterable[Card]) -> range:
    """Evaluation days that a live model passed on are not to blame. The newest always may be."""
    passed = max(to_day(card.evaluated_through) for card in live)
    return days[min(max(passed + 1 - days.start, 0), len(days) - 1) :]


def collapsed_days(
    path: Path, live: Card, days: range, calendar: Calendar, seed: int
) -> dict[int, str]:
    """The days where both models' whole intervals lost half of the live one's lead on chance.

    That is stricter than the gate's test of the whole evaluation, since a day has fewer rows.
    """
    name, pushed, predictions = live.blueprint.name, live.metrics.get("auc"), Predictions(path)
    if pushed is None:
        return {}
    rows = model_rows(name, predictions, seed)
    rows = {key: values for key, values in rows.items() if not key.endswith("_shown")}
    row_days, causes = calendar.day(predictions.numbers("timestamp")), {}
    for day in days:
        members = row_days == day
        part = Slice.of(measure(name, {key: rows[key][members] for key in rows}, overall=False))
        aucs = [part.get(scorer, "auc") for scorer in ("live", "candidate")]
        fallen = [a for a in aucs if a and a.interval and a.interval[1] < (CHANCE + pushed) / 2]
        if len(fallen) == len(aucs) and not part.caveat:
            causes[day] = (
                f"The evaluation day {to_date(day)} looks broken: the live {name.upper()}'s AUC "
                f"fell to {fallen[0].value:.3f} from {pushed:.3f} when it was pushed, and the "
                "candidate fell with it. Check that day's labels and ids."
            )
    return causes
