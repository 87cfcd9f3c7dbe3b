"""Statistics, and the data gate. They come first, so a refused day reaches no example."""

from pathlib import Path

from clicktide.features.calendar import to_date, to_day
from clicktide.pipeline.data_gate.gate import judge_days, refused_days
from clicktide.pipeline.data_gate.statistics import compute_statistics
from clicktide.pipeline.job import Job
from clicktide.pipeline.stages.reading import Plan
from clicktide.schemas.errors import RefusedError
from clicktide.schemas.results import DayVerdict

GATED_DAYS = 120


def describe_days(job: Job, plan: Plan, statistics: Path) -> None:
    with job.stage("statistics"):
        window = range(min(plan.train_first, plan.eval_first), plan.eval_last + 1)[-GATED_DAYS:]
        # An older day in quarantine is looked at again too, in case it was repaired.
        held = [to_day(verdict.day) for verdict in refused_days(job.places.ledger)]
        days = {*window, *(day for day in held if day <= plan.eval_last)}
        days -= set(map(to_day, job.config.split.exclude))
        compute_statistics(plan.logs.folder, sorted(days), statistics, job.places.statistics)


def gate_days(job: Job, plan: Plan, statistics: Path, anomalies: Path) -> None:
    """Raise if the newest day is refused. An earlier refused day is only left out."""
    with job.stage("data_gate") as result:
        result.days = judge_days(statistics, job.places.ledger, job.config.data_gate, anomalies)
        for verdict in result.days:
            if verdict.accepted:
                continue
            if verdict.day == to_date(plan.eval_last):
                raise RefusedError(
                    f"The data gate refused {verdict.day}. {_causes(verdict)} "
                    "If the day is sound, list it under data_gate.accept."
                )
            result.notes.append(f"{verdict.day} is in quarantine. {_causes(verdict)}")


def _causes(verdict: DayVerdict) -> str:
    return " ".join(check.reason for check in verdict.checks if not check.passed)
