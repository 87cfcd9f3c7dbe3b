"""However a run ends, it leaves a result, a report and metrics."""

import contextlib
import datetime
import importlib.metadata
import shutil
import traceback
from collections.abc import Iterator

from clicktide.pipeline.job import LOG, Job
from clicktide.pipeline.prometheus import write_metrics
from clicktide.pipeline.retention import apply_retention
from clicktide.pipeline.stages.reading import UnreadableLogs
from clicktide.schemas.errors import ClicktideError, RefusedError
from clicktide.schemas.results import ModelResult, RunResult


class Stopped(KeyboardInterrupt):
    """An interrupt that ended a run. It is raised once the run has been reported."""

    def __init__(self, result: RunResult) -> None:
        super().__init__(result.summary)
        self.result = result


def conclude(job: Job, error: BaseException | None) -> RunResult:
    """Sum up what the stages recorded, and write the report."""
    result = job.result()
    result.log = str(job.report_folder / LOG)
    # The scratch space goes first: on a full disk, that makes room for the report.
    shutil.rmtree(job.work, ignore_errors=True)
    _complete(job, result)
    failure, cause = _explain(error, result.log)
    _judge(result, failure)
    if failed := result.exit_code == ClicktideError.exit_code:
        for model in result.models.values():
            model.examples = None
    with _noting_failure(result, "Old files could not be removed"):
        apply_retention(job, failed)
    with _noting_failure(result, "The report could not be written"):
        from clicktide.pipeline.report.page import write_report

        result.report = str(write_report(result, job.report_folder))
    _publish_metrics(job, result)
    if cause:
        result.summary = result.summary.replace(str(failure), cause, 1)
    if _interrupted(error):
        raise Stopped(result) from None
    return result


def conclude_repeat(job: Job, result: RunResult) -> RunResult:
    """A run with nothing new shows in the metrics, and leaves no report of its own."""
    shutil.rmtree(job.report_folder)
    _complete(job, result)
    _publish_metrics(job, result)
    return result


def _complete(job: Job, result: RunResult) -> None:
    result.run_id, result.version = job.run_id, importlib.metadata.version("clicktide")
    result.started = datetime.datetime.fromtimestamp(job.now, datetime.UTC)
    result.config = job.config.model_dump(mode="json")
    result.seconds.setdefault("examples", 0.0)
    result.models = {n: ModelResult() for n in job.config.models} | result.models


def _explain(error: BaseException | None, log: str) -> tuple[ClicktideError | None, str | None]:
    """The failure as reports tell it, and for the caller alone a cause that may quote the logs."""
    if error is None:
        return None, None
    if _interrupted(error):
        return ClicktideError("The run was interrupted. The next one takes up its work."), None
    if isinstance(error, UnreadableLogs):
        return error.without_quotes, str(error)
    if isinstance(error, ClicktideError):
        return error, None
    traceback.print_exception(error)
    kind = error.strerror if isinstance(error, OSError) else None
    failed = f"The run failed: {kind or type(error).__name__}"
    detail = str(error).strip().partition("\n")[0][:500]
    return ClicktideError(f"{failed}. See {log}"), f"{failed}: {detail}. See {log}"


def _interrupted(error: BaseException | None) -> bool:
    """DuckDB and Beam raise errors of their own in an interrupt's place."""
    return error is not None and (
        isinstance(error, KeyboardInterrupt) or _interrupted(error.__cause__ or error.__context__)
    )


def _judge(result: RunResult, failure: ClicktideError | None) -> None:
    sentences = []
    for name, model in result.models.items():
        if isinstance(failure, RefusedError) and not (model.reasons or model.path):
            model.reasons = [str(failure)]
        if model.pushed:
            past = f" past the model gate: {model.override}" if model.override else "."
            sentences.append(f"{name.upper()} was pushed{past}")
        elif model.reasons and not isinstance(failure, RefusedError):
            result.exit_code = RefusedError.exit_code
            sentences.append(f"{name.upper()} was refused: {' '.join(model.reasons)}")
        elif model.refreshed:
            sentences.append(f"{name.upper()} has a new version, with weights that it had before.")
    if failure:
        result.exit_code = failure.exit_code
        sentences.insert(0, str(failure))
    result.summary = " ".join(sentences)


def _publish_metrics(job: Job, result: RunResult) -> None:
    with _noting_failure(result, "The metrics could not be written"):
        write_metrics(result, job.places.metrics)


@contextlib.contextmanager
def _noting_failure(result: RunResult, what: str) -> Iterator[None]:
    """A failure here must hide neither the run's own outcome nor the steps after it."""
    try:
        yield
    except Exception as error:
        traceback.print_exc()
        result.exit_code = result.exit_code or ClicktideError.exit_code
        result.summary += f" {what}: {error}"
