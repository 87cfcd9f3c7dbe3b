"""Decides which candidates may go live. Only the evaluation as a whole counts, never a slice."""

import math
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel

from clicktide.pipeline.evaluation.view import DIFFERENCE, Estimate, Evaluation, Slice
from clicktide.schemas.model_gate import ModelGate
from clicktide.schemas.models import ModelName
from clicktide.schemas.results import Check

CHANCE = 0.5
CHANCE_ERRORS = 3
"""Standard errors between chance and an AUC that counts as learned: luck passes 1 time in 700."""
CALIBRATION_SLACK = 1.05
_ROLES = {"caen": "ranker", "dmfp": "retriever"}


class Judgement(BaseModel):
    checks: dict[ModelName, list[Check]]
    """A model is blessed when all of its checks pass. On a bad day each has one that fails."""
    bad_day: str | None = None


def judge(
    evaluations: Mapping[ModelName, Evaluation],
    live_metrics: Mapping[ModelName, Mapping[str, Any]],
    gate: ModelGate,
) -> Judgement:
    """`live_metrics` holds the headline that each live model had when it was pushed."""
    causes = (
        _collapse(model, evaluation.overall, live_metrics.get(model, {}).get("auc"))
        for model, evaluation in evaluations.items()
    )
    bad_day = next(filter(None, causes), None)
    day = [Check(name="evaluation day", passed=False, reason=bad_day)] if bad_day else []
    checks = {
        model: day + _checks(model, evaluation.overall, gate)
        for model, evaluation in evaluations.items()
    }
    return Judgement(checks=checks, bad_day=bad_day)


def _checks(model: ModelName, rows: Slice, gate: ModelGate) -> list[Check]:
    if model == "caen":
        against_live = _against_live(rows, "auc", gate.auc_margin)
        checks = [_finite(rows), _floor(rows, gate), _calibration(rows, gate), against_live]
    else:
        live = rows.get("live", "ndcg@10")
        margin = gate.ndcg_margin * live.value if live else 0.0
        checks = [_floor(rows, gate), _against_live(rows, "ndcg@10", margin)]
    return [check for check in checks if check]


def _check(name: str, passed: bool, reason: str, estimate: Estimate, bound: str) -> Check:
    return Check(name=name, passed=passed, reason=reason, bound=bound, **estimate.model_dump())


def _ends(estimate: Estimate) -> tuple[float, float]:
    return estimate.interval or (estimate.value, estimate.value)


def _finite(rows: Slice) -> Check | None:
    counts = (rows.get(scorer, "unscored") for scorer in ("candidate", "candidate_rank"))
    unscored = max((count.value for count in counts if count), default=0)
    if not unscored:
        return None
    reason = f"The model gave {unscored:,.0f} of {rows.examples:,} rows no finite score."
    return _check("finite scores", False, reason, Estimate(value=unscored), "none missing")


def _floor(rows: Slice, gate: ModelGate) -> Check:
    name, auc = "AUC floor", rows.get("candidate", "auc")
    if auc is None:
        cause = _unusable(rows) or "the model could rank none of the evaluation rows"
        reason = f"AUC cannot be measured: {cause}."
        return Check(name=name, passed=False, reason=reason, bound=f"at least {gate.min_auc:.3f}")
    floor = max(gate.min_auc, CHANCE + CHANCE_ERRORS * _error_of_chance(rows, auc))
    if auc.value >= floor:
        reason = f"AUC {auc.value:.3f} is clear of chance and above the floor of {floor:.3f}."
    elif auc.value < gate.min_auc:
        reason = (
            f"AUC {auc.value:.3f} is under the floor of {floor:.3f}, where chance is 0.5: "
            "the model has learned too little that holds on the evaluation rows."
        )
    else:
        size = f"{rows.examples:,} rows" if rows.clicks is None else f"{rows.clicks:,} clicks"
        reason = (
            f"AUC {auc.value:.3f} cannot be told from luck with only {size} to evaluate on. "
            "Hold out more days with split.eval."
        )
    return _check(name, auc.value >= floor, reason, auc, f"at least {floor:.3f}")


def _error_of_chance(rows: Slice, auc: Estimate) -> float:
    """The AUC's standard error, at least that of random scores: a few lucky rows look precise."""
    if rows.clicks is None:
        reachable = rows.get("candidate", "reachable")
        variance = 1 / (12 * rows.examples * (reachable.value if reachable else 1))
    else:
        variance = (rows.examples + 1) / (12 * rows.clicks * (rows.examples - rows.clicks))
    measured = (auc.value - auc.interval[0]) / 2 if auc.interval else 0.0
    return max(math.sqrt(variance), measured)


def _calibration(rows: Slice, gate: ModelGate) -> Check | None:
    ratio, live = rows.get("candidate", "calibration"), rows.get("live", "calibration")
    if ratio is None:
        return None
    least, most = 1 / gate.calibration_factor, gate.calibration_factor
    low, high = _ends(ratio)
    passed = low <= most and high >= least
    reason = f"The model predicts {ratio.value:.2f} times the observed clicks"
    if least <= ratio.value <= most:
        reason += "."
    elif passed:
        reason += f", but its interval reaches into {least:.2f} to {most:.2f}."
    elif live and _times_off(ratio.value) <= CALIBRATION_SLACK * _times_off(live.value):
        passed = True
        reason += f", but the live model is as far off ({live.value:.2f})."
    else:
        reason += f", outside {least:.2f} to {most:.2f}."
    return _check(
        "calibration", passed, reason, ratio, f"interval reaches {least:.2f} to {most:.2f}"
    )


def _times_off(ratio: float) -> float:
    return max(ratio, 1 / ratio) if ratio > 0 else math.inf


def _against_live(rows: Slice, metric: str, margin: float) -> Check | None:
    difference = rows.get(DIFFERENCE, metric)
    if difference is None:
        return None
    passed = _ends(difference)[1] >= -margin
    side = "below" if difference.value < 0 else "above"
    reason = f"{metric.upper()} is {abs(difference.value):.4f} {side} the live model's"
    if difference.value >= 0:
        reason += " on the same rows."
    elif difference.value >= -margin:
        reason += f", within the margin of {margin:.4f}."
    elif passed:
        reason += f", but the interval does not show a loss beyond the margin of {margin:.4f}."
    else:
        reason += f", and the whole interval lies beyond the margin of {margin:.4f}."
    name = f"{metric.upper()} against live"
    return _check(name, passed, reason, difference, f"interval reaches {-margin:.4f}")


def _unusable(rows: Slice) -> str | None:
    if not rows.examples:
        return "there are no evaluation rows"
    if rows.clicks in (0, rows.examples):
        share = "all" if rows.clicks else "none"
        return f"{share} of the {rows.examples:,} evaluation rows were clicked"
    return None


def _collapse(model: ModelName, rows: Slice, pushed_auc: float | None) -> str | None:
    """The cause, if live model and candidate both lost over half of the live one's lead on chance.

    A live model that fails alone is stale, and must not keep a sound candidate out.
    """
    if pushed_auc is None or not rows.examples:
        return None
    if cause := _unusable(rows):
        return f"The evaluation day looks broken: {cause}."
    live, candidate = rows.get("live", "auc"), rows.get("candidate", "auc")
    halfway = (CHANCE + pushed_auc) / 2
    if live is None or live.value >= halfway or _ends(live)[1] >= pushed_auc:
        return None
    if candidate and candidate.value >= halfway:
        return None
    return (
        f"The evaluation day looks broken: the live {_ROLES[model]}'s AUC fell to "
        f"{live.value:.3f} from {pushed_auc:.3f} when it was pushed, and the candidate fell with "
        "it. Check that day's labels and ids."
    )
