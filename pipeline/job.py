"""One run's settings, its places in the output folder, and its record of itself."""

import contextlib
import logging
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel

from clicktide.pipeline.output_folder import write_atomically
from clicktide.schemas.config import Config
from clicktide.schemas.results import RunResult

LOG = "run.log"

progress = logging.getLogger("clicktide.progress")
Stored = TypeVar("Stored", bound=BaseModel)


class Places:
    """The layout of an output folder."""

    def __init__(self, output: Path) -> None:
        self.metadata = output / "metadata.sqlite"
        self.artifacts = output / "artifacts"
        self.examples = output / "examples"
        self.reports = output / "reports"
        self.rejects = output / "rejects.jsonl"
        self.metrics = output / "metrics.prom"
        self.work = output / "work"
        self.ledger = output / "state/days.json"
        self.statistics = output / "state/statistics"
        self.optimizers = output / "state/optimizers"
        self.deletions = output / "state/deletions"
        self.stamps = output / "state/stamps"

    def optimizer(self, model: str, weights_id: str) -> Path:
        return self.optimizers / f"{model}-{weights_id}.npz"


class Job(BaseModel):
    config: Config
    run_id: str
    now: int
    since: int | None = None
    until: int | None = None
    override: str | None = None
    allow_signature_change: bool = False

    @property
    def places(self) -> Places:
        return Places(self.config.output)

    @property
    def work(self) -> Path:
        """Scratch space, which goes when the run ends."""
        return self.places.work / self.run_id

    @property
    def report_folder(self) -> Path:
        return self.places.reports / self.run_id

    def result(self) -> RunResult:
        """What the stages have recorded so far."""
        path = self.work / "result.json"
        return load(RunResult, path) if path.exists() else RunResult(run_id=self.run_id)

    @contextlib.contextmanager
    def stage(self, name: str) -> Iterator[RunResult]:
        """Time a stage, and keep what it writes into the result, even if it fails."""
        result, start = self.result(), time.perf_counter()

        def keep() -> None:
            kind, seconds = name.partition(" ")[0], time.perf_counter() - start
            result.seconds[kind] = round(result.seconds.get(kind, 0) + seconds, 2)
            save(result, self.work / "result.json")

        try:
            yield result
        except BaseException:
            with contextlib.suppress(OSError):  # a full disk must not hide the stage's own error
                keep()
            raise
        keep()
        progress.info("%-16s %6.1f s", name, time.perf_counter() - start)


def save(content: BaseModel, path: Path) -> None:
    write_atomically(path, content.model_dump_json())


def load(kind: type[Stored], path: Path) -> Stored:
    return kind.model_validate_json(path.read_bytes())
