"""The Beam side: shards of rows become TFRecord files of examples."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import apache_beam as beam
import joblib
import numpy as np
import pyarrow as pa
from pydantic import BaseModel

from clicktide.features.examples import build_examples
from clicktide.features.index import Index
from clicktide.features.negatives import sample_negatives
from clicktide.features.records import write_records
from clicktide.features.runners.jobs import beam_job
from clicktide.features.runners.parcels import Outbox, Parcel
from clicktide.schemas.models import ModelName
from clicktide.schemas.runner import Runner

ROWS_PER_WORKER = 250_000
"""Fewer rows than this are built sooner than another process starts."""


@dataclass(frozen=True)
class Shard:
    """A range of rows of one of the index's tables."""

    table: str
    start: int
    stop: int
    path: Path


class ShardSummary(BaseModel):
    rows: int
    left_out: int
    """Positives that could never have been drawn as negatives."""
    late: int
    """A time that about a sixth of the rows are at or after."""


class _WriteShard(beam.DoFn):
    """A shard -> a file of examples, and a summary beside it."""

    def __init__(self, index: Parcel, model: ModelName) -> None:
        self.index, self.model = index, model

    def setup(self) -> None:
        self.resources = contextlib.ExitStack()
        self.folder = self.resources.enter_context(self.index.open())

    def process(self, element: tuple[Shard, Outbox]) -> None:
        shard, outbox = element
        # Mapped anew for each shard, so that the pages it touched leave memory with it.
        index = Index(self.folder)
        rows, left_out = index.table(shard.table)[shard.start : shard.stop], 0
        late = int(np.quantile(rows["timestamp"].to_numpy(), 5 / 6, method="higher"))
        if "tie" in rows.column_names:
            rows, left_out = sample_negatives(index, rows)
        summary = ShardSummary(rows=len(rows), left_out=left_out, late=late)
        with outbox.open() as folder:
            path = folder / shard.path.name
            write_records(build_examples(index, self.model, rows), path)
            path.with_suffix(".json").write_text(summary.model_dump_json())
        pa.default_memory_pool().release_unused()

    def teardown(self) -> None:
        self.resources.close()


def write_shards(
    index: Path,
    model: ModelName,
    shards: Sequence[Shard],
    workers: int | None,
    runner: Runner | None = None,
) -> None:
    """Run one job on the runner, or without one, an in-memory pipeline in each of `workers`.

    This process is the first of them, and is at work while the others start.
    """
    if runner:
        _run_job(index, model, shards, runner)
        return
    head_start = 0
    if workers is None:
        rows = sum(shard.stop - shard.start for shard in shards)
        workers, head_start = min(joblib.cpu_count(), 1 + rows // ROWS_PER_WORKER), ROWS_PER_WORKER
    ours, *theirs = _deal(shards, [0] + [head_start] * (workers - 1))
    jobs = [joblib.delayed(_run_job)(index, model, part, None) for part in theirs if part]
    # With one job, joblib would run it in this process, which has its own part to do.
    pool = joblib.Parallel(len(jobs) + 1, return_as="generator", idle_worker_timeout=10)
    with contextlib.closing(pool(jobs)) as others:
        if ours:
            _run_job(index, model, ours, None)
        list(others)


def _deal(shards: Sequence[Shard], loads: list[int]) -> list[list[Shard]]:
    """A part for each worker. `loads` are the rows that each is behind by."""
    parts: list[list[Shard]] = [[] for _ in loads]
    for shard in sorted(shards, key=lambda shard: shard.start - shard.stop):
        least = loads.index(min(loads))
        parts[least].append(shard)
        loads[least] += shard.stop - shard.start
    return parts


def _run_job(index: Path, model: ModelName, shards: Sequence[Shard], runner: Runner | None) -> None:
    with beam_job("examples", runner) as job:
        elements = [(shard, job.outbox(shard.path.parent)) for shard in shards]
        _ = job.spread(elements) | beam.ParDo(_WriteShard(job.send(index), model))
