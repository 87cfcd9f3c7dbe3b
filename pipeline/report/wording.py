"""The names, verdicts and number formats that the pages use."""

from typing import Any, NamedTuple

import pandas as pd

from clicktide.schemas.results import ModelResult, RunResult

_LABELS = {
    "caen": "CAEN ranker",
    "dmfp": "DMFP retriever",
    "live": "Live model",
    "difference": "Candidate \N{MINUS SIGN} live",
    "popularity": "Recent popularity",
    "baseline_score": "Present ranker",
    "auc": "AUC",
    "gauc": "GAUC",
    "ndcg": "NDCG in a request",
    "logloss": "Log loss",
    "normalized_entropy": "Normalised entropy",
    "coverage@10": "Catalogue coverage@10",
    "reachable": "Reachable",
    "price_change": "Last price change",
}
HINTS = {
    "gauc": "AUC within each user",
    "logloss": "lower is better",
    "normalized_entropy": "under 1 beats a constant",
    "calibration": "predicted ÷ observed clicks",
    "coverage@10": "share of items in any top 10",
    "reachable": "true items that it could rank",
}
HEADLINE = {"caen": ("auc", "gauc", "calibration"), "dmfp": ("recall@10", "ndcg@10", "auc")}


class Verdict(NamedTuple):
    tone: str
    """The style class: good, warn, bad or plain."""
    text: str


def label(name: str) -> str:
    if name.startswith("slice/"):
        return name.removeprefix("slice/")
    words = name.replace("_", " ").replace("/", ": ").replace("ndcg", "NDCG")
    return _LABELS.get(name, words[:1].upper() + words[1:])


def number(value: Any, signed: bool = False) -> str:
    if pd.isna(value):
        return "\N{EN DASH}"
    size = abs(value)
    digits = 0 if size >= 1000 else 1 if size >= 100 else 2 if size >= 10 else 4
    return f"{value:{'+' if signed else ''},.{digits}f}".replace("-", "\N{MINUS SIGN}")


def difference_tone(metric: str, low: float | None, high: float | None) -> str:
    """Good or bad if the whole interval is on one side of 0 and the metric has a better side."""
    if metric == "calibration" or low is None or high is None or not (low > 0 or high < 0):
        return "plain"
    return "good" if (low > 0) != (metric in ("logloss", "normalized_entropy")) else "bad"


def model_verdict(model: ModelResult) -> Verdict:
    if model.pushed:
        return (
            Verdict("warn", "Pushed by override") if model.override else Verdict("good", "Pushed")
        )
    if model.reasons or not all(check.passed for check in model.checks):
        return Verdict("bad", "Refused")
    return Verdict("good", "Refreshed") if model.refreshed else Verdict("plain", "Not pushed")


def run_verdict(result: RunResult) -> Verdict:
    if result.exit_code not in (0, 3):
        causes = {2: "The config or the logs cannot be used", 4: "Another run held the lock"}
        return Verdict("bad", causes.get(result.exit_code, "The run failed"))
    verdicts = {name.upper(): model_verdict(model) for name, model in result.models.items()}
    if all(verdict.tone == "plain" for verdict in verdicts.values()):
        if result.exit_code:
            return Verdict("bad", "The data gate refused the run")
        return Verdict("plain", "Nothing new was pushed")
    names: dict[str, list[str]] = {}
    for name, verdict in verdicts.items():
        names.setdefault(verdict.text.lower(), []).append(name)
    text = ", ".join(f"{' and '.join(models)} {outcome}" for outcome, models in names.items())
    if result.exit_code:
        return Verdict("warn" if any(m.pushed for m in result.models.values()) else "bad", text)
    return Verdict("warn" if any(m.override for m in result.models.values()) else "good", text)
