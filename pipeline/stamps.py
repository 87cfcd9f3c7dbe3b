"""Knows when a run would only repeat the last one."""

import functools
import hashlib
import shutil
from pathlib import Path

from pydantic import BaseModel, Field, ValidationError

from clicktide import features, pipeline, schemas
from clicktide.features.calendar import Calendar, to_date
from clicktide.features.reading import input_fingerprint
from clicktide.pipeline.job import Job, load, save
from clicktide.pipeline.live import live_version
from clicktide.pipeline.stages import reading
from clicktide.schemas.errors import RefusedError
from clicktide.schemas.results import ModelResult, Rows, RunResult


class Stamp(BaseModel):
    """What a finished run was given, and how it ended."""

    settings: str
    files: str
    digest: str = ""
    newest_day: str = ""
    rows: dict[str, Rows] = Field(default_factory=dict)
    run_id: str = ""
    refusal: str | None = None
    reasons: dict[str, list[str]] = Field(default_factory=dict)


class Memory:
    """The stamp of the last `run`, or without `train` of the last `refresh`."""

    def __init__(self, job: Job, train: bool) -> None:
        self._job, self._path = job, job.places.stamps / ("run" if train else "refresh")
        self._train = train
        self._stamp: Stamp | None = None

    def repeated(self) -> RunResult | None:
        """The answer, if nothing is new. The logs are read only if their files have changed."""
        job, last = self._job, self._last()
        stamp = Stamp(settings=_settings(job), files=_files(job))
        if last and last.settings != stamp.settings:
            last = None
        if last and last.files == stamp.files:
            return self._answer(last)
        plan = reading.read(job)
        stamp.digest, stamp.newest_day = plan.digest, str(to_date(plan.eval_last))
        stamp.rows = plan.logs.rows
        if last and last.digest == stamp.digest:
            last.files, last.rows = stamp.files, stamp.rows
            save(last, self._path)
            return self._answer(last)
        self._stamp = stamp
        return None

    def record(self, result: RunResult) -> None:
        """Only a run that reached a verdict is remembered. One that failed is tried again."""
        if (stamp := self._stamp) and result.exit_code in (0, RefusedError.exit_code):
            stamp.run_id, stamp.refusal = (
                result.run_id,
                result.summary if result.exit_code else None,
            )
            stamp.reasons = {n: m.reasons for n, m in result.models.items() if not m.pushed}
            save(stamp, self._path)

    def _last(self) -> Stamp | None:
        job = self._job
        try:
            last = load(Stamp, self._path)
        except (FileNotFoundError, ValidationError):
            return None
        if last.refusal:
            return None if job.override or job.allow_signature_change else last
        live = [live_version(job.config, name) for name in job.config.models]
        return last if all(live) or not self._train else None

    def _answer(self, last: Stamp) -> RunResult:
        job = self._job
        page = job.places.reports / last.run_id / "report.html"
        summary = f"Nothing is new since the last run. The newest day is {last.newest_day}."
        return RunResult(
            exit_code=RefusedError.exit_code if last.refusal else 0,
            summary=f"{summary} {last.refusal or ''}".strip(),
            report=str(page) if page.exists() else None,
            rows=last.rows,
            seconds=job.result().seconds,
            models={n: ModelResult(reasons=last.reasons.get(n, [])) for n in job.config.models},
        )


def forget_runs(job: Job, train: bool) -> None:
    """Call it before anything changes, so that after a kill no run takes the last one's word."""
    if train:
        shutil.rmtree(job.places.stamps, ignore_errors=True)
    (job.places.stamps / "refresh").unlink(missing_ok=True)


def _settings(job: Job) -> str:
    """All that decides the outcome, given the rows. Where files lie does not."""
    config = job.config.model_dump_json(exclude={"data", "output", "workers", "beam"})
    return _digest((_code_digest(), config, sorted(job.config.data.sources), job.since))


def _files(job: Job) -> str:
    config = job.config
    calendar = Calendar(config.timezone)
    boundary = int(calendar.boundary(reading.cutoff(job), config.features.snapshot_every))
    return _digest((config.data.model_dump_json(), input_fingerprint(config), boundary))


@functools.cache
def _code_digest() -> str:
    """An upgrade can change the code and leave the version number alone."""
    parts = [Path(part.__path__[0]) for part in (schemas, features, pipeline)]
    parts.append(parts[0].with_name("models"))
    return _digest([path.read_bytes() for part in parts for path in sorted(part.rglob("*.py"))])


def _digest(content: object) -> str:
    return hashlib.sha256(repr(content).encode()).hexdigest()
