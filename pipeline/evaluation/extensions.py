"""The TFMA extractor and metric that work on a whole slice at once, in place of row by row."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import apache_beam as beam
import numpy as np
import tensorflow_model_analysis as tfma
from tensorflow_model_analysis.proto import metrics_for_slice_pb2 as protos

from clicktide.pipeline.evaluation.measure import measure, model_rows
from clicktide.pipeline.evaluation.ranking import calibration_bins
from clicktide.pipeline.evaluation.rows import Predictions
from clicktide.pipeline.evaluation.slices import slice_rows
from clicktide.pipeline.evaluation.view import DATA, DIFFERENCE
from clicktide.schemas.models import ModelName


def slice_extracts(path: Path, model: ModelName, seed: int) -> Iterator[dict[str, Any]]:
    """One extract for each slice, holding its rows as arrays."""
    predictions = Predictions(path)
    rows = model_rows(model, predictions, seed)
    yield _extract((), rows)
    rows = {key: array for key, array in rows.items() if not key.endswith("_shown")}
    for dimension, name, members in slice_rows(predictions):
        yield _extract(((dimension, name),), {key: array[members] for key, array in rows.items()})


def _extract(slice_key: tuple[tuple[str, str], ...], rows: dict[str, Any]) -> dict[str, Any]:
    return {tfma.SLICE_KEY_TYPES_KEY: [slice_key], tfma.FEATURES_KEY: rows}


class SliceMetrics(tfma.metrics.Metric):
    """Every metric of one model, for every scorer, with intervals by user."""

    def __init__(self, model: ModelName) -> None:
        super().__init__(_computations, model=model)


def _computations(model: ModelName) -> list[Any]:
    keys = [_metric_key(DATA, "examples")]
    return [tfma.metrics.MetricComputation(keys, [_WholeSlice()], _SliceCombiner(model))]


def _metric_key(scorer: str, metric: str) -> Any:
    """`auc` is the candidate's, `live/auc` another scorer's; TFMA shows `auc_diff` for the pair."""
    name = metric if scorer in ("candidate", DIFFERENCE) else f"{scorer}/{metric}"
    return tfma.metrics.MetricKey(name, example_weighted=None, is_diff=scorer == DIFFERENCE)


class _WholeSlice(tfma.metrics.Preprocessor):
    def process(self, extracts: dict[str, Any]) -> Iterator[dict[str, Any]]:
        yield extracts


class _SliceCombiner(beam.CombineFn):
    """Each slice arrives as one input, so the accumulator is its finished metrics."""

    def __init__(self, model: ModelName) -> None:
        self._model = model

    def create_accumulator(self) -> list[Any]:
        return []

    def add_input(self, accumulator: list[Any], extract: dict[str, Any]) -> list[Any]:
        rows, overall = extract[tfma.FEATURES_KEY], extract[tfma.SLICE_KEY_TYPES_KEY] == [()]
        plotted = overall and self._model == "caen" and len(rows["user"])
        scorers = [scorer for scorer in ("candidate", "live") if plotted and scorer in rows]
        plots = {scorer: calibration_bins(rows, scorer) for scorer in scorers}
        return [*accumulator, (measure(self._model, rows, overall), plots)]

    def merge_accumulators(self, accumulators: Iterable[list[Any]]) -> list[Any]:
        return [entry for accumulator in accumulators for entry in accumulator]

    def extract_output(self, accumulator: list[Any]) -> dict[Any, Any]:
        [(measures, plots)] = accumulator
        output = {_metric_key(*key): _bounded(*value) for key, value in measures.items()}
        for scorer, bins in plots.items():
            name = "" if scorer == "candidate" else scorer
            output[tfma.metrics.PlotKey("calibration_plot", output_name=name)] = _histogram(bins)
        return output


def _bounded(value: float, interval: tuple[float, float] | None) -> Any:
    if interval is None:
        return value
    bounded = protos.BoundedValue()
    bounded.value.value = value
    bounded.lower_bound.value, bounded.upper_bound.value = interval
    return bounded


def _histogram(bins: np.ndarray) -> Any:
    histogram = protos.CalibrationHistogramBuckets()
    for lower, upper, weight, clicks, predicted in bins.tolist():
        histogram.buckets.add(
            lower_threshold_inclusive=lower,
            upper_threshold_exclusive=upper,
            num_weighted_examples={"value": weight},
            total_weighted_label={"value": clicks},
            total_weighted_refined_prediction={"value": predicted},
        )
    return histogram
