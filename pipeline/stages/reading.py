"""Reads the logs and decides which days the run is about. Loads no TensorFlow."""

import contextlib
import hashlib
import shutil
from collections.abc import Iterator

from pydantic import BaseModel

from clicktide.features.calendar import Calendar, to_date, to_day
from clicktide.features.events import Events
from clicktide.features.reading import CleanLogs, read_logs
from clicktide.features.reading.logs import REJECTS_FILE
from clicktide.pipeline.data_gate.gate import refused_days
from clicktide.pipeline.job import Job, Places, load, save
from clicktide.schemas.base import DAY
from clicktide.schemas.config import Config
from clicktide.schemas.errors import InputError
from clicktide.schemas.features import Features


class Plan(BaseModel):
    logs: CleanLogs
    train_first: int
    eval_first: int
    eval_last: int
    latest: int
    """The end of the last complete day, or later if the logs are settled beyond it."""
    ordered_ties: bool
    digest: str
    """Of every row that the run could use."""

    @property
    def train_days(self) -> range:
        return range(self.train_first, self.eval_first)

    @property
    def eval_days(self) -> range:
        return range(self.eval_first, self.eval_last + 1)

    def snapshot_time(self, calendar: Calendar, features: Features) -> int:
        return int(calendar.boundary(self.latest, features.snapshot_every))


class UnreadableLogs(InputError):
    """Its message can quote a row, and so a user id. Reports get `without_quotes`."""

    def __init__(self, error: InputError, config: Config) -> None:
        super().__init__(str(error))
        blamed = [
            f"data.{name}"
            for name, source in config.data.sources.items()
            if source.path.partition("*")[0] in str(error) or f"data.{name}" in str(error)
        ]
        self.without_quotes = InputError(
            f"The logs cannot be used ({', '.join(blamed) or 'data'}). The cause can quote their "
            "rows, so it is not kept here. The run printed it, and so does `clicktide check`."
        )


@contextlib.contextmanager
def hiding_cells(config: Config) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise UnreadableLogs(error, config) from None


def cutoff(job: Job) -> int:
    """A day that ends at or before this time is complete."""
    settled = job.now - job.config.split.settle
    return settled if job.until is None else min(settled, job.until)


def usable_events(config: Config, logs: CleanLogs, before: int) -> Events:
    """The logs without the days that are excluded or in quarantine."""
    refused = refused_days(Places(config.output).ledger)
    return Events(
        folder=logs.folder,
        timezone=config.timezone,
        before=before,
        tables=list(logs.rows),
        skipped_days=sorted(map(to_day, {*config.split.exclude, *(day.day for day in refused)})),
        skipped_price_days=[to_day(day.day) for day in refused if not day.prices_accepted],
    )


def read(job: Job) -> Plan:
    """Read once in a run: the runner asks before it loads TFX, and the graph's first node again."""
    path = job.work / "plan.json"
    if not path.exists():
        with job.stage("read") as result:
            job.places.rejects.unlink(missing_ok=True)
            try:
                with hiding_cells(job.config):
                    logs = read_logs(job.config, job.work / "logs")
            finally:
                if (rejects := job.work / "logs" / REJECTS_FILE).exists():
                    result.rejects = shutil.move(rejects, str(job.places.rejects))
            result.rows, result.notes = logs.rows, [*result.notes, *logs.notes]
            save(_plan(job, logs), path)
    return load(Plan, path)


def _plan(job: Job, logs: CleanLogs) -> Plan:
    config, split = job.config, job.config.split
    table = "impressions" if "impressions" in logs.rows else "interactions"
    events = usable_events(config, logs, cutoff(job)).model_copy(
        # A day in quarantine stays in the plan, so that the gate sees whether it was repaired.
        update={"skipped_days": [to_day(day) for day in split.exclude], "skipped_price_days": []}
    )
    calendar = events.calendar
    days = [day for day in events.rows_by_day(table) if calendar.start(day + 1) <= events.before]
    if not days:
        raise InputError(
            f"{config.data.sources[table].path} has no complete day before "
            f"{to_date(int(calendar.day(events.before)))}. A day is complete once it is over, "
            "split.settle has passed, and it is not after --until."
        )
    eval_first = days[-1] + 1 - split.eval // DAY
    first = min([days[0], *events.rows_by_day("interactions")])
    train_first = max(eval_first - split.train // DAY, first + split.history_only // DAY)
    if job.since is not None:
        train_first = max(train_first, int(calendar.day(job.since - 1)) + 1)

    with events.views(Features()) as database:
        [(last_event,)] = database.execute(f"SELECT max(timestamp) FROM {table}").fetchall()
    latest = max(int(calendar.start(days[-1] + 1)), min(events.before, last_event + 1))
    before = int(calendar.boundary(latest, config.features.snapshot_every))
    return Plan(
        logs=logs,
        train_first=train_first,
        eval_first=eval_first,
        eval_last=days[-1],
        latest=before,
        ordered_ties=events.has_ordered_ties(),
        digest=_digest(events.model_copy(update={"before": before})),
    )


def _digest(events: Events) -> str:
    tables = ("logged_impressions", "logged_interactions", "logged_prices", "items", "users")
    with events.views(Features()) as database:
        sums = [
            database.execute(f"SELECT sum(hash(t)) FROM {name} t").fetchall() for name in tables
        ]
    return hashlib.sha256(repr((events.before, sums)).encode()).hexdigest()
