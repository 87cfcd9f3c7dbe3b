"""`score`: a file of pairs to a Parquet file of scores."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel

from clicktide.features.reading.files import list_files
from clicktide.features.reading.pairs import PROBLEM, Pairs, read_pairs
from clicktide.pipeline.client import RANKER
from clicktide.pipeline.live import require_live
from clicktide.pipeline.noise import diverted_to
from clicktide.pipeline.output_folder import flush_to_disk
from clicktide.pipeline.queries.moment import Moment, choose_moment
from clicktide.pipeline.times import Time
from clicktide.schemas.config import Config, ConfigLike, load_config
from clicktide.schemas.errors import ClicktideError, InputError
from clicktide.schemas.results import Rows
from clicktide.schemas.sources import Source


class Scored(BaseModel):
    output: Path
    version: int
    snapshot_time: int
    at: Moment
    """The time of the rows that have none."""
    rows: Rows
    notes: list[str]

    def render(self) -> str:
        lines = [
            f"Scored {self.rows.used:,} of {self.rows.read:,} rows with {RANKER.upper()} "
            f"{self.version}: {self.output}",
            f"Rows without a timestamp are scored at {self.at.render()}.",
            *(f"No score for {count:,}: {reason}" for reason, count in self.rows.reasons.items()),
        ]
        return "\n".join([*lines, *(f"Note: {note}" for note in self.notes)])


def score(
    config: ConfigLike,
    pairs: Path | str,
    output: Path | str,
    *,
    at: Time | None = None,
    like_logs: bool = False,
) -> Scored:
    """Score each row of a file, folder or glob with the live CAEN.

    The output has the input's rows in their order, with `score`, and `problem` where that is null.
    `like_logs` reads the input with the column names and formats that the config gives the logs.
    """
    config, output = load_config(config), Path(output)
    if not str(pairs):
        raise InputError("Name the file of pairs.")
    _check_output(config, Source(path=str(pairs)), output)
    if RANKER not in config.models:
        raise InputError(f"This needs {RANKER}, which is not in the config's `models`.")
    live = require_live(config, RANKER)
    features = live.card.blueprint.features
    moment = choose_moment(config, at, live.card.snapshot_time)
    with diverted_to(), _scratch_beside(output) as folder:
        read = read_pairs(
            config, features, str(pairs), folder, like_logs=like_logs, time=moment.timestamp
        )
        from clicktide.pipeline.queries.batches import score_groups

        with live.store.local(live.number) as export:
            scores = score_groups(export, read.path, folder, config.beam)
        _write(read, scores, draft := folder / "scores.parquet")
        flush_to_disk(draft)
        draft.replace(output)
    notes = read.notes
    if absent := [name for name in read.absent if name in features.columns]:
        notes.append(f"These columns of the model are not in the file: {', '.join(absent)}.")
    return Scored(
        output=output,
        version=live.number,
        snapshot_time=live.card.snapshot_time,
        at=moment,
        rows=read.rows,
        notes=notes,
    )


@contextlib.contextmanager
def _scratch_beside(output: Path) -> Iterator[Path]:
    """On the output's file system, so that the finished file arrives by a rename."""
    try:
        with tempfile.TemporaryDirectory(prefix=".scoring-", dir=output.parent) as folder:
            yield Path(folder)
    except OSError as error:
        raise ClicktideError(f"could not write {output}: {error.strerror or error}") from None


def _check_output(config: Config, pairs: Source, output: Path) -> None:
    if output.suffix != ".parquet" or output.is_dir():
        raise InputError(f"{output}: the output must be a file whose name ends in .parquet")
    if not output.parent.is_dir():
        raise InputError(f"cannot write to {output.parent}: there is no such folder")
    if not output.exists():
        return
    for table, source in {"pairs": pairs, **config.data.sources}.items():
        files = []
        with contextlib.suppress(InputError):  # Scoring works without the logs.
            files = list_files(table, source)
        if any("://" not in file.name and output.samefile(file.name) for file in files):
            raise InputError(f"{output} is an input ({table}). Name another file for the scores.")


def _write(pairs: Pairs, scores: list[Path], path: Path) -> None:
    source = pq.ParquetFile(pairs.path)
    left_out = {PROBLEM, *pairs.absent} - {"timestamp"}
    # Ours take the place of a feature with the same name.
    left_out |= {"score", "problem"}
    kept = [field for field in source.schema_arrow if field.name not in left_out]
    schema = pa.schema([*kept, ("score", pa.float32()), ("problem", pa.string())])
    with source, pq.ParquetWriter(path, schema) as writer:
        for group, file in enumerate(scores):
            rows = source.read_row_group(group)
            scored = pa.array(np.load(file), mask=rows[PROBLEM].is_valid().to_numpy())
            columns = [*(rows[field.name] for field in kept), scored, rows[PROBLEM]]
            writer.write_table(pa.table(columns, schema=schema))
