"""From rows to values with intervals, for either model."""

import numpy as np

from clicktide.pipeline.evaluation import jackknife, ranking, retrieval
from clicktide.pipeline.evaluation.rows import (
    Predictions,
    Rows,
    read_labels,
    read_rows,
    shown_items,
)
from clicktide.pipeline.evaluation.view import DATA, DIFFERENCE, Measures
from clicktide.schemas.models import ModelName

_UNBOUNDED = ("logloss", "normalized_entropy", "calibration")


def model_rows(model: ModelName, predictions: Predictions, seed: int) -> Rows:
    if model == "caen":
        return read_rows(predictions, ranking.SCORERS, seed) | {"label": read_labels(predictions)}
    return read_rows(predictions, retrieval.SCORERS, seed) | shown_items(predictions)


def measure(model: ModelName, rows: Rows, overall: bool) -> Measures:
    """Every metric that is defined on these rows, and its paired difference to the live model."""
    measures: Measures = {
        (DATA, "examples"): (len(rows["user"]), None),
        (DATA, "users"): (len(np.unique(rows["user"])), None),
    }
    if not len(rows["user"]):
        return measures
    compute = ranking.ranker_statistics if model == "caen" else retrieval.retriever_statistics
    with np.errstate(divide="ignore", invalid="ignore"):
        found = compute(rows, overall)
        for (scorer, metric), live in list(found.items()):
            if scorer == "live" and ("candidate", metric) in found:
                found[DIFFERENCE, metric] = found["candidate", metric] - live
        replicated = {key: value for key, value in found.items() if isinstance(value, np.ndarray)}
        statistics = np.array(list(replicated.values()))
        widths = jackknife.half_widths(rows["group"], statistics)
    measures |= {key: (float(found[key]), None) for key in found if key not in replicated}
    for key, value, width in zip(replicated, statistics[:, 0].tolist(), widths, strict=True):
        if np.isfinite(value):
            measures[key] = value, _interval(*key, value, float(width))
    return measures


def _interval(scorer: str, metric: str, value: float, width: float) -> tuple[float, float] | None:
    if not np.isfinite(width):
        return None
    low, high = value - width, value + width
    if scorer == DIFFERENCE:
        return low, high
    return max(low, 0.0), high if metric in _UNBOUNDED else min(high, 1.0)
