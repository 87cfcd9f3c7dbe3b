"""Runs a TFMA evaluation on a predictions file, and reads one back."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import apache_beam as beam
import tensorflow_model_analysis as tfma
from tensorflow_model_analysis.proto import config_pb2
from tensorflow_model_analysis.writers import eval_config_writer

from clicktide.features.runners.jobs import beam_job
from clicktide.features.runners.parcels import Parcel
from clicktide.pipeline.evaluation.extensions import SliceMetrics, slice_extracts
from clicktide.pipeline.evaluation.view import (
    DIFFERENCE,
    CalibrationBin,
    Evaluation,
    Measures,
    Slice,
)
from clicktide.schemas.errors import InputError
from clicktide.schemas.models import ModelName
from clicktide.schemas.runner import Runner


def evaluate(
    model: ModelName, predictions: Path, output: Path, seed: int = 0, runner: Runner | None = None
) -> None:
    """Write a folder that `tfma.load_eval_result` opens. The seed deals users into groups."""
    config = config_pb2.EvalConfig(
        model_specs=[config_pb2.ModelSpec(model_type=model)],
        metrics_specs=[
            config_pb2.MetricsSpec(
                metrics=[
                    config_pb2.MetricConfig(
                        module=SliceMetrics.__module__,
                        class_name=SliceMetrics.__name__,
                        config=f'{{"model": "{model}"}}',
                    )
                ]
            )
        ],
    )
    with beam_job("evaluation", runner) as job:
        sink = job.sink(output)
        writers = [
            tfma.writers.EvalConfigWriter(sink, config, data_file_format="parquet"),
            tfma.writers.MetricsPlotsAndValidationsWriter(
                {key: f"{sink}/{key}" for key in (tfma.METRICS_KEY, tfma.PLOTS_KEY)}, config
            ),
        ]
        _ = (
            job.spread([job.send(predictions)])
            | "ExtractSlices" >> beam.FlatMap(_extracts, model, seed)
            | "Evaluate" >> tfma.evaluators.MetricsPlotsAndValidationsEvaluator(config).ptransform
            | tfma.WriteResults(writers)
        )


def _extracts(predictions: Parcel, model: ModelName, seed: int) -> Iterator[dict[str, Any]]:
    with predictions.open() as path:
        yield from slice_extracts(path, model, seed)


def load_evaluation(output: Path | str) -> Evaluation:
    """The typed view of a folder that `evaluate` wrote."""
    config = eval_config_writer.load_eval_run(str(output))[0]
    if config is None:
        raise InputError(f"{output} holds no evaluation")
    slices = [_slice(metrics) for metrics in tfma.load_metrics(str(output))]
    slices.sort(key=lambda part: (part.dimension, part.name))
    bins = [
        CalibrationBin(
            scorer=plot.key.output_name or "candidate",
            weight=(weight := bucket.num_weighted_examples.value),
            predicted=bucket.total_weighted_refined_prediction.value / weight,
            observed=bucket.total_weighted_label.value / weight,
        )
        for plots in tfma.load_plots(str(output))
        for plot in plots.plot_keys_and_values
        for bucket in plot.value.calibration_histogram_buckets.buckets
    ]
    return Evaluation(
        model=config.model_specs[0].model_type,
        overall=slices[0],
        slices=slices[1:],
        calibration=sorted(bins, key=lambda part: (part.scorer, part.predicted)),
    )


def _slice(metrics: Any) -> Slice:
    measures: Measures = {}
    for entry in metrics.metric_keys_and_values:
        scorer, _, metric = entry.key.name.rpartition("/")
        scorer = DIFFERENCE if entry.key.is_diff else scorer or "candidate"
        interval = None
        if entry.HasField("confidence_interval"):
            bounds = entry.confidence_interval
            interval = bounds.lower_bound.double_value.value, bounds.upper_bound.double_value.value
        measures[scorer, metric] = entry.value.double_value.value, interval
    for key in metrics.slice_key.single_slice_keys:
        return Slice.of(measures, key.column, key.bytes_value.decode())
    return Slice.of(measures)
