"""`run`, `refresh` and `rollback`: each holds the lock, does its work, and leaves a report."""

import contextlib
import datetime
import gc
import shutil
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from clicktide.pipeline import memory, workers
from clicktide.pipeline.job import LOG, Job
from clicktide.pipeline.live import Version, earlier_weights, live_version, require_live, versions
from clicktide.pipeline.noise import diverted_to
from clicktide.pipeline.outcome import conclude, conclude_repeat
from clicktide.pipeline.output_folder import lock
from clicktide.pipeline.retention import forget_deleted_users, trim_runs
from clicktide.pipeline.stages import reading
from clicktide.pipeline.stamps import Memory, forget_runs
from clicktide.pipeline.times import Time, to_seconds
from clicktide.schemas.config import Config, ConfigLike, load_config
from clicktide.schemas.errors import ClicktideError, InputError, RefusedError
from clicktide.schemas.models import MODEL_NAMES, ModelName
from clicktide.schemas.results import RunResult

if TYPE_CHECKING:
    from tfx.orchestration.pipeline import Pipeline


def run(
    config: ConfigLike,
    *,
    since: Time | None = None,
    until: Time | None = None,
    override: str | None = None,
    allow_signature_change: bool = False,
) -> RunResult:
    """Train on the logs, evaluate, and push what passes.

    A refusal or a failure is in the result's `exit_code` and `summary`. Only what keeps the run
    from starting raises: a config that cannot be used (InputError), a held lock (LockedError), an
    output folder that cannot be written. `override` is a reason for pushing past the model gate,
    and is recorded.
    """
    if override is not None and not override.strip():
        raise InputError("--override needs a reason, which is recorded with the version")
    with workers.joined() as leads:
        if not leads:
            trained = " and ".join(map(str.upper, workers.follow_orders())) or "nothing"
            return RunResult(summary=f"Trained {trained} with the chief, which has the verdict.")
        with open_job(
            config, since, until, override=override, allow_signature_change=allow_signature_change
        ) as job:
            return _when_new(job, train=True)


def refresh(config: ConfigLike, *, until: Time | None = None) -> RunResult:
    """Push the live weights with a new snapshot, if the newest day passes the data gate."""
    with open_job(config, None, until) as job:
        if not any(live_version(job.config, name) for name in job.config.models):
            require_live(job.config, job.config.models[0])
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
        names = [model] if model else job.config.models
        targets = [target for name in names if (target := _target(job.config, name, to))]
        if not targets:
            wanted = "earlier weights" if to is None else f"earlier version {to}"
            raise InputError(f"{job.config.serving_path} has no {wanted} to roll back to.")

        def work() -> None:
            # An earlier version has an earlier snapshot, so `refresh` has work again.
            forget_runs(job, train=False)
            with job.stage("start_up"):
                from clicktide.pipeline.stages.pushing import restore

            for target in targets:
                restore(job, target)

        return _reported(job, work)


@contextlib.contextmanager
def open_pipeline(
    config: ConfigLike, *, since: Time | None = None, until: Time | None = None
) -> Iterator["Pipeline"]:
    """The TFX pipeline of `run`, for another orchestrator to run once inside the `with` block.

    The block holds the lock. Its end writes the report, and raises unless every model was pushed.
    """
    with open_job(config, since, until) as job:
        job.report_folder.mkdir(parents=True)
        try:
            _begin(job)
            reading.read(job)
            yield (pipeline := _graph(job, train=True))

            from clicktide.pipeline.graph import require_complete

            require_complete(pipeline)
        except (Exception, KeyboardInterrupt) as error:
            conclude(job, error)
            raise
        if (result := conclude(job, None)).exit_code:
            refused = result.exit_code == RefusedError.exit_code
            raise (RefusedError if refused else ClicktideError)(result.summary)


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
    try:
        with lock(config.output):
            started = datetime.datetime.now(datetime.UTC)
            run_id = f"{started:%Y%m%d-%H%M%S}-{started.microsecond // 1000:03}"
            now = int(started.timestamp())
            job = Job(config=config, run_id=run_id, now=now, **times, **options)
            shutil.rmtree(job.places.work, ignore_errors=True)
            job.work.mkdir(parents=True)
            try:
                yield job
            finally:
                gc.unfreeze()
                shutil.rmtree(job.places.work, ignore_errors=True)
    except OSError as error:
        raise ClicktideError(f"{error.filename or config.output}: {error.strerror}") from error


def _target(config: Config, model: ModelName, to: int | None) -> Version | None:
    found = versions(config, model)
    if to is None:
        return earlier_weights(found)
    return next((version for version in found[1:] if version.number == to), None)


def _when_new(job: Job, train: bool) -> RunResult:
    """Run the graph, unless the last run had the same code, settings and usable rows."""
    last = Memory(job, train)

    def work() -> RunResult | None:
        if repeat := last.repeated():
            return repeat
        pipeline = _graph(job, train)
        from clicktide.pipeline.graph import run_locally

        run_locally(pipeline)
        return None

    result = _reported(job, work)
    last.record(result)
    return result


def _graph(job: Job, train: bool) -> "Pipeline":
    forget_runs(job, train)
    trim_runs(job, job.places.artifacts, keep=0)
    with job.stage("start_up") as result, memory.lasting_objects():
        from clicktide.models.devices import share_few_cores
        from clicktide.pipeline.graph import create_pipeline

        share_few_cores()
        result.notes += [
            f"{name.upper()} is still served but is not in `models`, so it gets neither new "
            "snapshots nor deletions. Remove its folder once nothing calls it."
            for name in MODEL_NAMES
            if name not in job.config.models and live_version(job.config, name)
        ]
        return create_pipeline(job, train)


def _begin(job: Job) -> None:
    trim_runs(job, job.places.reports, keep=job.config.retention.reports)
    forget_deleted_users(job)


def _reported(job: Job, work: Callable[[], RunResult | None]) -> RunResult:
    """Do the work with the libraries' output in a log. It answers only if it had nothing to do."""
    job.report_folder.mkdir(parents=True)
    with diverted_to(job.report_folder / LOG):
        try:
            _begin(job)
            repeat = work()
        except (Exception, KeyboardInterrupt) as error:
            return conclude(job, error)
        return conclude_repeat(job, repeat) if repeat else conclude(job, None)
