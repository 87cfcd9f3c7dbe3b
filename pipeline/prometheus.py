"""The last run as metrics for the node exporter's textfile collector."""

import time
from pathlib import Path

from prometheus_client import CollectorRegistry, Gauge, generate_latest

from clicktide.pipeline.output_folder import write_atomically
from clicktide.schemas.results import RunResult


def write_metrics(result: RunResult, path: Path) -> None:
    """Replace the file at `path`, whose name must end in .prom for the collector to read it."""
    registry = CollectorRegistry()

    def gauge(name: str, meaning: str, *labels: str) -> Gauge:
        return Gauge(f"clicktide_{name}", meaning, labels, registry=registry)

    gauge("last_run_timestamp_seconds", "When the last run ended.").set(time.time())
    gauge(
        "last_run_exit_code", "0 pushed or nothing new, 1 failed, 2 bad input, 3 refused by a gate."
    ).set(result.exit_code)

    seconds = gauge("stage_duration_seconds", "Time spent in each stage.", "stage")
    for stage, spent in result.seconds.items():
        seconds.labels(stage).set(spent)

    rows = gauge("rows", "Rows of each input table, used or rejected.", "table", "outcome")
    for table, count in result.rows.items():
        rows.labels(table, "used").set(count.used)
        rows.labels(table, "rejected").set(count.rejected)

    refused = sum(not day.accepted for day in result.days)
    gauge("refused_days", "Days that the data gate holds in quarantine.").set(refused)

    pushed = gauge("model_pushed", "1 if the last run pushed a newly trained model.", "model")
    refreshed = gauge("model_refreshed", "1 if the live weights got a new snapshot.", "model")
    failed = gauge("model_refused", "1 if a gate refused the model.", "model")
    speed = gauge("train_examples_per_second", "Speed of training.", "model")
    metrics = gauge("model_metric", "The candidate on the evaluation days.", "model", "metric")
    for name, model in result.models.items():
        pushed.labels(name).set(model.pushed)
        refreshed.labels(name).set(model.refreshed)
        failed.labels(name).set(bool(model.reasons) and not model.pushed)
        speed.labels(name).set(model.train_examples_per_second)
        for metric, value in model.metrics.items():
            if value is not None:
                metrics.labels(name, metric).set(value)

    write_atomically(path, generate_latest(registry))
