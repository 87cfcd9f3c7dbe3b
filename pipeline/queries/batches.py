"""The Beam side of `score`: each row group of clean pairs goes through `rank_live`."""

import contextlib
from collections.abc import Iterator, Mapping
from pathlib import Path

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from clicktide.features.runners.jobs import beam_job
from clicktide.features.runners.parcels import Outbox, Parcel
from clicktide.models.serving.session import SessionModel
from clicktide.pipeline.queries.local import signature_inputs
from clicktide.schemas.runner import Runner
from clicktide.schemas.signatures import Input

CALL_ROWS = 4096
MAX_CANDIDATES = 512
_COLUMNS = {"item_ids": "item_id", "prices": "price"}


def score_groups(export: Path, pairs: Path, folder: Path, runner: Runner | None) -> list[Path]:
    """Write an array of scores for each row group. A worker holds one group at a time."""
    groups = range(pq.read_metadata(pairs).num_row_groups)
    with beam_job("score", runner) as job:
        elements = job.spread([(group, job.outbox(folder)) for group in groups])
        _ = elements | beam.ParDo(_ScoreGroup(job.send(export), job.send(pairs)))
    return [_scores_file(folder, group) for group in groups]


def _scores_file(folder: Path, group: int) -> Path:
    return folder / f"{group}.npy"


class _ScoreGroup(beam.DoFn):
    def __init__(self, export: Parcel, pairs: Parcel) -> None:
        self.export, self.pairs = export, pairs

    def setup(self) -> None:
        self.resources = contextlib.ExitStack()
        enter = self.resources.enter_context
        self.model = enter(SessionModel(enter(self.export.open())))
        self.file = enter(pq.ParquetFile(enter(self.pairs.open())))

    def process(self, element: tuple[int, Outbox]) -> None:
        group, outbox = element
        scores = score_rows(self.model, self.file.read_row_group(group))
        with outbox.open() as folder:
            np.save(_scores_file(folder, group), scores)

    def teardown(self) -> None:
        self.resources.close()


def score_rows(model: SessionModel, rows: pa.Table) -> np.ndarray:
    """Rows that agree on user, time and request columns form one request, encoded once."""
    inputs = signature_inputs(model, "rank_live")
    inputs = {name: spec for name, spec in inputs.items() if not name.startswith("recent_")}
    columns = {name: _filled(rows[_COLUMNS.get(name, name)]) for name in inputs}
    scores = np.empty(len(rows), np.float32)
    for places in _requests(_owners(rows, inputs)):
        request = {
            name: columns[name][places[:, 0] if spec.shape == "B" else places]
            for name, spec in inputs.items()
        }
        request |= {
            "recent_item_ids": np.empty((len(places), 0), object),
            "recent_timestamps": np.empty((len(places), 0), np.int64),
            "recent_length": np.zeros(len(places), np.int32),
        }
        scores[places] = model.predict("rank_live", request, ["scores"])["scores"]
    return scores


def _filled(column: pa.ChunkedArray) -> np.ndarray:
    """NaN is a missing number, and an unchanged price."""
    blank = {pa.string(): "", pa.float32(): np.nan, pa.int64(): 0}[column.type]
    return column.fill_null(blank).to_numpy()


def _owners(rows: pa.Table, inputs: Mapping[str, Input]) -> np.ndarray:
    """Each row's request, as a number."""
    names = [name for name, spec in inputs.items() if spec.shape == "B"]
    frame = rows.select(names).to_pandas()
    return frame.groupby(names, sort=False, dropna=False).ngroup().to_numpy()


def _requests(owners: np.ndarray) -> Iterator[np.ndarray]:
    """Row numbers as [requests, candidates]. A short request repeats its last row."""
    order, sizes = np.argsort(owners, kind="stable"), np.bincount(owners)
    stops, lengths = np.repeat(np.cumsum(sizes), sizes), np.repeat(sizes, sizes)
    within = np.arange(len(owners)) - (stops - lengths)
    # Requests of like size go together. The sizes step by a quarter, which bounds the padding.
    steps = np.ceil(np.log(lengths) / np.log(1.25))
    widths = np.minimum(np.maximum(1.25**steps, lengths).astype(int), MAX_CANDIDATES)
    for width in np.unique(widths):
        firsts = np.flatnonzero((widths == width) & (within % width == 0))
        for start in range(0, len(firsts), CALL_ROWS // width):
            some = firsts[start : start + CALL_ROWS // width, None]
            yield order[np.minimum(some + np.arange(width), stops[some] - 1)]
