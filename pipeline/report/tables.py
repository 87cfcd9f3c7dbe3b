"""Every number of the report, as frames. The page and its charts are drawn from these."""

from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from clicktide.pipeline.evaluation.slices import AROUND, MOMENTS
from clicktide.pipeline.evaluation.view import DATA, DIFFERENCE, METRICS, Evaluation, Slice
from clicktide.pipeline.report.frames import Frames
from clicktide.schemas.results import Check, RunResult

SLICE_METRIC = {"caen": "auc", "dmfp": "ndcg@10"}
SCORERS = ("candidate", DIFFERENCE, "live", "popularity", "baseline_score")
_ENDS = ("", "_low", "_high")
_ESTIMATE = "value low high"
_CHECK = f"check passed {_ESTIMATE} bound reason"


def build_tables(
    result: RunResult, evaluations: Mapping[str, Evaluation], runs: Mapping[str, RunResult]
) -> Frames:
    """The same tables with the same columns for every kind of run. Some may be empty."""
    models = result.models.items()
    return {
        "checks": _frame(
            f"model {_CHECK}",
            ((name, *_check(check)) for name, model in models for check in model.checks),
        ),
        "metrics": _metrics(evaluations),
        "slices": _slices(evaluations),
        "calibration": _frame(
            "scorer weight predicted observed",
            (
                (part.scorer, part.weight, part.predicted, part.observed)
                for evaluation in evaluations.values()
                for part in evaluation.calibration
            ),
        ),
        "curves": _frame(
            "model examples loss validation_loss",
            (
                (name, point.examples, point.loss, point.validation_loss)
                for name, model in models
                for point in model.curve
            ),
        ),
        "price_changes": _price_changes(evaluations),
        "timelines": _frame(
            "item_id timestamp start price users attention",
            (
                (item.item_id, item.timestamp, s.start, s.price, s.users, s.attention)
                for _, model in models
                for item in model.timelines
                for s in item.states
            ),
        ),
        **_data_health(result),
        "seconds": _frame("stage seconds", result.seconds.items()),
        "history": history(runs),
    }


def history(runs: Mapping[str, RunResult]) -> pd.DataFrame:
    return _frame(
        "run_id model pushed metric value",
        (
            (run_id, name, model.pushed, metric, value)
            for run_id in sorted(runs)
            for name, model in runs[run_id].models.items()
            for metric, value in model.metrics.items()
        ),
    )


def _frame(columns: str, rows: Iterable[Iterable[Any]]) -> pd.DataFrame:
    return pd.DataFrame(list(rows), columns=columns.split())


def _check(check: Check) -> tuple[Any, ...]:
    low, high = check.interval or (None, None)
    return check.name, check.passed, check.value, low, high, check.bound, check.reason


def _estimate(rows: Slice, scorer: str, metric: str) -> tuple[float | None, ...]:
    found = rows.get(scorer, metric)
    return (found.value, *(found.interval or (None, None))) if found else (None, None, None)


def _metrics(evaluations: Mapping[str, Evaluation]) -> pd.DataFrame:
    return _frame(
        f"model metric scorer {_ESTIMATE}",
        (
            (name, metric, scorer, *_estimate(evaluation.overall, scorer, metric))
            for name, evaluation in evaluations.items()
            for metric in METRICS[evaluation.model]
            for scorer in (*SCORERS, "candidate_rank")
            if evaluation.overall.get(scorer, metric)
        ),
    )


def _slices(evaluations: Mapping[str, Evaluation]) -> pd.DataFrame:
    """Worst regression first, or lowest score if nothing is live. Slices with a caveat are last."""
    keys = [*((scorer, None) for scorer in SCORERS), ("candidate", "calibration")]
    names = " ".join(f"{metric or scorer}{end}" for scorer, metric in keys for end in _ENDS)
    rows = []
    for name, evaluation in evaluations.items():
        main = SLICE_METRIC[name]
        for part in evaluation.slices:
            if part.dimension not in AROUND:
                sizes = part.examples, part.users, part.clicks, part.caveat
                values = [v for s, metric in keys for v in _estimate(part, s, metric or main)]
                rows.append((name, part.dimension, part.name, *sizes, main, *values))
    frame = _frame(f"model dimension slice examples users clicks caveat metric {names}", rows)
    order = frame.assign(doubtful=frame.caveat != "")
    order = order.sort_values(["model", "doubtful", DIFFERENCE, "candidate"])
    return frame.loc[order.index].reset_index(drop=True)


def _price_changes(evaluations: Mapping[str, Evaluation]) -> pd.DataFrame:
    parts = [p for e in evaluations.values() for p in e.slices if p.dimension in AROUND]
    return _frame(
        "change moment examples observed observed_low observed_high candidate live",
        (
            (
                part.dimension.removeprefix("around_"),
                part.name,
                part.examples,
                *_estimate(part, DATA, "click_rate"),
                *(_estimate(part, scorer, "predicted_rate")[0] for scorer in ("candidate", "live")),
            )
            for part in sorted(parts, key=lambda part: (part.dimension, MOMENTS.index(part.name)))
        ),
    )


def _data_health(result: RunResult) -> Frames:
    tables = result.rows.items()
    days = [(day.day.isoformat(), day) for day in sorted(result.days, key=lambda day: day.day)]
    return {
        "rows": _frame(
            "table read used rejected",
            ((name, rows.read, rows.used, rows.rejected) for name, rows in tables),
        ),
        "rejects": _frame(
            "table reason rows",
            ((name, *reason) for name, rows in tables for reason in rows.reasons.items()),
        ),
        "days": _frame(
            "day accepted measure value",
            ((date, day.accepted, *pair) for date, day in days for pair in day.measures.items()),
        ),
        "day_checks": _frame(
            f"day {_CHECK}", ((date, *_check(check)) for date, day in days for check in day.checks)
        ),
    }
