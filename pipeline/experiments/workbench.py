"""Examples for experiments, in a scratch folder: a nightly run is not held up or changed."""

import contextlib
import shutil
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from clicktide.features.calendar import Calendar, to_date
from clicktide.features.days import build_days, source_table
from clicktide.features.leave_one_out import leave_one_out
from clicktide.features.snapshot import write_id_counts
from clicktide.models.feeding import Period
from clicktide.pipeline.job import Job, Places
from clicktide.pipeline.stages import reading
from clicktide.pipeline.stages.examples import index_for
from clicktide.pipeline.stages.training import hold_out_latest, period_of
from clicktide.schemas.config import Config
from clicktide.schemas.errors import InputError
from clicktide.schemas.features import Features
from clicktide.schemas.models import ModelName

Protocol = Literal["time", "leave-one-out"]


@dataclass(frozen=True)
class Dataset:
    train: Period
    validation: Period | None
    test: Period
    id_counts: Path
    learns_validation: bool
    description: str


class Workbench:
    """With `for_tuning`, a run's evaluation rows are out of reach: earlier ones stand in."""

    def __init__(self, job: Job, model: ModelName, protocol: Protocol, for_tuning: bool) -> None:
        if protocol == "leave-one-out" and model != "dmfp":
            raise InputError("Leave-one-out is a protocol for the retriever: add --model dmfp.")
        self.job, self.model, self.protocol, self.for_tuning = job, model, protocol, for_tuning
        self.plan = reading.read(job)
        if for_tuning and protocol == "time":
            plan, days = self.plan, len(self.plan.eval_days)
            self.plan = plan.model_copy(
                update={
                    "eval_first": plan.eval_first - days,
                    "eval_last": plan.eval_first - 1,
                    "latest": int(Calendar(job.config.timezone).start(plan.eval_first)),
                }
            )
        self._datasets: dict[str, Dataset] = {}

    def dataset(self, features: Features) -> Dataset:
        key = features.model_dump_json()
        if key not in self._datasets:
            folder = self.job.work / f"dataset-{len(self._datasets)}"
            folder.mkdir()
            split = self._by_time if self.protocol == "time" else self._leave_one_out
            self._datasets[key] = split(features, folder, folder / "ids.parquet")
        return self._datasets[key]

    def _by_time(self, features: Features, folder: Path, id_counts: Path) -> Dataset:
        plan, index = self.plan, index_for(self.job, self.plan, features)
        wanted = [*plan.train_days, *plan.eval_days]
        days = build_days(index, self.model, wanted, folder, workers=self.job.config.workers)
        train = [day for day in days if day.rows and day.day in plan.train_days]
        test = [day for day in days if day.rows and day.day in plan.eval_days]
        held_out = f"{to_date(plan.eval_first)} to {to_date(plan.eval_last)}"
        if not train or not test:
            raise InputError(f"{self.model} needs rows both before and in {held_out}. See `split`.")
        write_id_counts(
            index, source_table(self.model, list(plan.logs.rows)), plan.train_days, id_counts
        )
        description = f"Time split: {period_of(train).rows:,} training rows, {held_out} held out"
        return Dataset(*hold_out_latest(train), period_of(test), id_counts, True, description)

    def _leave_one_out(self, features: Features, folder: Path, id_counts: Path) -> Dataset:
        events = reading.usable_events(self.job.config, self.plan.logs, self.plan.latest)
        splits = leave_one_out(events, features, folder, id_counts)
        train, validation, test = (Period(*split) for split in splits)
        last = "last but one" if self.for_tuning else "last"
        description = (
            f"Leave-one-out, for benchmarks only: {train.rows:,} training rows, "
            f"each user's {last} event held out"
        )
        test = validation if self.for_tuning else test
        return Dataset(train, validation, test, id_counts, False, description)


@contextlib.contextmanager
def open_workbench(
    config: Config, model: ModelName, protocol: Protocol, for_tuning: bool = False
) -> Iterator[Workbench]:
    """Days that the data gate holds in quarantine stay out here too."""
    with tempfile.TemporaryDirectory(prefix="clicktide-") as scratch:
        ledger, copy = Places(config.output).ledger, Places(Path(scratch)).ledger
        if ledger.exists():
            copy.parent.mkdir()
            shutil.copy(ledger, copy)
        apart = config.model_copy(update={"output": Path(scratch)})
        job = Job(config=apart, run_id="experiment", now=int(time.time()))
        job.work.mkdir(parents=True)
        yield Workbench(job, model, protocol, for_tuning)
