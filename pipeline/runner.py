"""`run`, `refresh` and `rollback`: each holds the lock, does its work, and leaves a report."""

import contextlib
import datetime
import hashlib
import importlib.metadata
import shutil
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from clicktide.features.calendar import Calendar
from clicktide.features.reading import input_fingerprint
from clicktide.pipeline.job import Job, load, save
from clicktide.pipeline.live import earlier_weights, live_version, require_live, versions
from clicktide.pipeline.noise import diverted_to
from clicktide.pipeline.output_folder import lock
from clicktide.pipeline.prometheus import write_metrics
from clicktide.pipeline.retention import apply_retention, forget_deleted_users
from clicktide.pipeline.stages import reading
from clicktide.pipeline.times import Time, to_seconds
from clicktide.schemas.config import ConfigLike, load_config
from clicktide.schemas.errors import ClicktideError, InputError, RefusedError
from clicktide.schemas.models import ModelName
from clicktide.schemas.results import ModelResult, RunResult


class Stamp(BaseModel):
    """What the last finished run was given, and how it ended."""

    settings: str
    files: str
    rows: str
    refusal: str | None
    report: str | None


def run(
    config: ConfigLike,
    *,
    since: Time | None = None,
    until: Time | None = None,
    override: str | None = None,
    allow_signature_change: bool = False,
) -> RunResult:
    """Train on the logs, evaluate, and push what passes.

    A refusal or a failure is in the result's `exit_code` and `summary`. Only a config that cannot
    be used (InputError) and a held lock (LockedError) raise. `override` is a reason for pushing
    past the model gate, and is recorded.
    """
    if override is not None and not override.strip():
        raise InputError("--override needs a reason, which is recorded with the version")
    with open_job(
        config, since, until, override=override, allow_signature_change=allow_signature_change
    ) as job:
        return _when_new(job, train=True)


def refresh(config: ConfigLike, *, until: Time | None = None) -> RunResult:
    """Push the live weights with a new snapshot, if the newest day passes the data gate."""
    with open_job(config, None, until) as job:
        for name in job.config.models:
            require_live(job.config, name)
        return _when_new(job, train=False)


def rollback(
    config: ConfigLike,
    *,
    model: ModelName | None = None,
    to: int | None = None,
    allow_signature_change: bool = False,
) -> RunResult:
    """Push the weights before the live ones again, or version `to`, under a higher number."""
    with open_job(config, allow_signature_change=allow_signature_change) as job:
        targets = []
        for name in [model] if model else job.config.models:
            found = versions(job.config, name)
            named = next((version for version in found[1:] if version.number == to), None)
            if target := earlier_weights(found) if to is None else named:
                targets.append(target)
        if not targets:
            wanted = "earlier weights" if to is None else f"earlier version {to}"
            raise InputError(f"{job.config.serving_path} has no {wanted} to roll back to.")

        def work() -> None:
            from clicktide.pipeline.stages.pushing import restore

            for target in targets:
                restore(job, target)

        return _reported(job, work)


@contextlib.contextmanager
def open_job(
    config: ConfigLike, since: Time | None = None, until: Time | None = None, **options: Any
) -> Iterator[Job]:
    """Hold the output folder for one run, and clear its scratch space before and after."""
    config = load_config(config)
    times = {
        name: to_seconds(value, config.timezone, f"--{name}")
        for name, value in {"since": since, "until": until}.items()
        if value is not None
    }
    with lock(config.output):
        started = datetime.datetime.now(datetime.UTC)
        run_id = f"{started:%Y%m%d-%H%M%S}-{started.microsecond // 1000:03}"
        job = Job(config=config, run_id=run_id, now=int(started.timestamp()), **times, **options)
        shutil.rmtree(job.places.work, ignore_errors=True)
        job.work.mkdir(parents=True)
        try:
            yield job
        finally:
            shutil.rmtree(job.places.work, ignore_errors=True)


class _NothingNew(Exception):
    pass


def _when_new(job: Job, train: bool) -> RunResult:
    """Run the graph, unless the last run had the same settings and the same usable rows."""
    config, path = job.config, job.places.stamps / ("run" if train else "refresh")
    options = job.model_dump_json(exclude={"run_id", "now", "until"})
    settings = hashlib.sha256(f"{_version()} {options}".encode()).hexdigest()
    last = load(Stamp, path) if path.exists() else None
    all_live = all(live_version(config, name) for name in config.models)
    if last and (last.settings != settings or not (all_live or last.refusal)):
        last = None
    stamp = Stamp(settings=settings, files="", rows="", refusal=None, report=None)

    def work() -> None:
        boundary = Calendar(config.timezone).boundary(
            reading.cutoff(job), config.features.snapshot_every
        )
        stamp.files = f"{input_fingerprint(config)} {boundary}"
        if last and last.files == stamp.files:
            raise _NothingNew
        stamp.rows = reading.read(job).digest
        if last and last.rows == stamp.rows:
            save(last.model_copy(update={"files": stamp.files}), path)
            raise _NothingNew
        # If this run is killed, the next must not take the last one's word for it.
        path.unlink(missing_ok=True)
        (job.places.stamps / "refresh").unlink(missing_ok=True)
        with job.stage("start_up"):
            from clicktide.pipeline.graph import create_pipeline, run_locally

            pipeline = create_pipeline(job, train)
        run_locally(pipeline)

    try:
        result = _reported(job, work)
    except _NothingNew:
        assert last is not None
        shutil.rmtree(job.report_folder)
        return RunResult(
            exit_code=RefusedError.exit_code if last.refusal else 0,
            summary=f"Nothing is new since the last run. {last.refusal or ''}".strip(),
            report=last.report,
        )
    if result.exit_code in (0, RefusedError.exit_code):
        stamp.refusal, stamp.report = result.summary if result.exit_code else None, result.report
        save(stamp, path)
    return result


def _reported(job: Job, work: Callable[[], None]) -> RunResult:
    """Do the work with the libraries' output in a log, and report it however it ends."""
    job.report_folder.mkdir(parents=True)
    log = job.report_folder / "run.log"
    with diverted_to(log):
        failure = None
        try:
            forget_deleted_users(job)
            work()
        except _NothingNew:
            raise
        except ClicktideError as error:
            failure = error
        except Exception as error:
            with contextlib.suppress(OSError):
                traceback.print_exc()
            cause = str(error).strip().partition("\n")[0][:500]
            failure = ClicktideError(f"The run failed: {type(error).__name__}: {cause}. See {log}")
        result = _concluded(job, failure, log)

        from clicktide.pipeline.report.page import write_report

        try:
            apply_retention(job, result)
            result.report = str(write_report(result, job.report_folder))
            write_metrics(result, job.places.metrics)
        except (OSError, ClicktideError) as error:
            result.exit_code = result.exit_code or ClicktideError.exit_code
            result.summary += f" Its report could not be completed: {error}"
    return result


def _concluded(job: Job, failure: ClicktideError | None, log: Path) -> RunResult:
    result = job.result()
    result.started = datetime.datetime.fromtimestamp(job.now, datetime.UTC)
    result.version, result.log = _version(), str(log)
    result.config = job.config.model_dump(mode="json")
    sentences = []
    if isinstance(failure, RefusedError):
        for name in job.config.models:
            outcome = result.models.setdefault(name, ModelResult())
            if not outcome.reasons and not outcome.path:
                outcome.reasons = [str(failure)]
    for name, outcome in result.models.items():
        if outcome.pushed:
            sentences.append(f"{name.upper()} was pushed.")
        elif outcome.reasons and not failure:
            result.exit_code = RefusedError.exit_code
            sentences.append(f"{name.upper()} was refused: {' '.join(outcome.reasons)}")
        elif outcome.refreshed:
            sentences.append(f"{name.upper()} has a new version, with weights that it had before.")
    if failure:
        result.exit_code = failure.exit_code
        sentences.insert(0, str(failure))
    result.summary = " ".join(sentences)
    return result


def _version() -> str:
    return importlib.metadata.version("clicktide")
