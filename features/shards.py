"""The Beam side: shards of rows become TFRecord files of examples."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import apache_beam as beam
import joblib
import numpy as np
import pyarrow as pa
from apache_beam.options.pipeline_options import PipelineOptions
from pydantic import BaseModel

from clicktide.features.examples import build_examples
from clicktide.features.index import Index
from clicktide.features.negatives import sample_negatives
from clicktide.features.records import write_records
from clicktide.schemas.models import ModelName

ROWS_PER_WORKER = 150_000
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


class WriteExamples(beam.PTransform):
    """Shards -> a file of examples for each, and a summary beside it."""

    def __init__(self, index: Path, model: ModelName) -> None:
        super().__init__()
        self.index, self.model = index, model

    def expand(self, shards: beam.PCollection) -> beam.PCollection:
        return shards | beam.ParDo(_WriteShard(self.index, self.model))


class _WriteShard(beam.DoFn):
    def __init__(self, folder: Path, model: ModelName) -> None:
        self.folder, self.model = folder, model

    def process(self, shard: Shard) -> list[str]:
        # Mapped anew for each shard, so that the pages it touched leave memory with it.
        index = Index(self.folder)
        rows, left_out = index.table(shard.table)[shard.start : shard.stop], 0
        late = int(np.quantile(rows["timestamp"].to_numpy(), 5 / 6, method="higher"))
        if "tie" in rows.column_names:
            rows, left_out = sample_negatives(index, rows)
        write_records(build_examples(index, self.model, rows), shard.path)
        summary = ShardSummary(rows=len(rows), left_out=left_out, late=late)
        shard.path.with_suffix(".json").write_text(summary.model_dump_json())
        pa.default_memory_pool().release_unused()
        return [str(shard.path)]


def write_shards(
    index: Path, model: ModelName, shards: Sequence[Shard], workers: int | None
) -> None:
    """Run one in-memory Beam pipeline in each worker.

    Beam's own parallel modes would listen on every network interface.
    """
    if workers is None:
        rows = sum(shard.stop - shard.start for shard in shards)
        workers = min(joblib.cpu_count(), 1 + rows // ROWS_PER_WORKER)
    workers = min(workers, len(shards))
    largest_first = sorted(shards, key=lambda shard: shard.start - shard.stop)
    parts = [list(itertools.islice(largest_first, n, None, workers)) for n in range(workers)]
    if parts:
        pool = joblib.Parallel(n_jobs=workers, idle_worker_timeout=10)
        pool(joblib.delayed(_run_pipeline)(index, model, part) for part in parts)


def _run_pipeline(index: Path, model: ModelName, shards: list[Shard]) -> None:
    with beam.Pipeline(options=PipelineOptions(["--runner=FnApiRunner"])) as pipeline:
        _ = pipeline | beam.Create(shards, reshuffle=False) | WriteExamples(index, model)
