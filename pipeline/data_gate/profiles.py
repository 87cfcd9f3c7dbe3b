"""What is kept of one table on one day. It is bounded in size and holds no id."""

import dataclasses
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from clicktide.pipeline.output_folder import write_atomically

EVENT_TABLES = ("impressions", "interactions")
GATED_TABLES = (*EVENT_TABLES, "prices")
PROFILES_FILE = "profiles.parquet"

REFERENCE_DAYS = 28
SAMPLE_ROWS = 2000
SKETCH_ITEMS = 1024
SKETCH_CLICKS = 256


def _empty() -> np.ndarray:
    return np.empty(0)


@dataclasses.dataclass
class Profile:
    """A sketch keeps the lowest hashes, so the sketches of different days keep the same items."""

    table: str
    day: int
    rows: int = 0
    digest: str = ""
    """Of the day's rows, in any order."""
    key: str = ""
    """Of everything that the profile depends on."""
    visitors: int = 0
    """Distinct users, plus anonymous rows."""
    clicks: int = 0
    present: dict[str, int] = dataclasses.field(default_factory=dict)
    """Rows that have a value, by column."""
    statistics: bytes = b""
    """TFDV's DatasetFeatureStatistics of a sample."""
    items: np.ndarray = dataclasses.field(default_factory=_empty)
    """The sketch of items, ascending. The next four have an entry for each."""
    item_rows: np.ndarray = dataclasses.field(default_factory=_empty)
    log_prices: np.ndarray = dataclasses.field(default_factory=_empty)
    earlier_days: list[list[int]] = dataclasses.field(default_factory=list)
    """In the prices table: the last few days that priced the item before, oldest first."""
    earlier_log_prices: list[list[float]] = dataclasses.field(default_factory=list)
    clicked_rows: list[int] = dataclasses.field(default_factory=list)
    """The sketch of clicked impressions, or of all interactions."""


_SCHEMA = pa.schema(
    {
        "table": pa.string(),
        "day": pa.int32(),
        "rows": pa.int64(),
        "digest": pa.string(),
        "key": pa.string(),
        "visitors": pa.int64(),
        "clicks": pa.int64(),
        "present": pa.map_(pa.string(), pa.int64()),
        "statistics": pa.binary(),
        "items": pa.list_(pa.int64()),
        "item_rows": pa.list_(pa.int64()),
        "log_prices": pa.list_(pa.float32()),
        "earlier_days": pa.list_(pa.list_(pa.int32())),
        "earlier_log_prices": pa.list_(pa.list_(pa.float32())),
        "clicked_rows": pa.list_(pa.int64()),
    }
)
_ARRAYS = ["items", "item_rows", "log_prices"]


def write_profiles(path: Path, profiles: Iterable[Profile]) -> None:
    sink = pa.BufferOutputStream()
    table = pa.Table.from_pylist([vars(profile) for profile in profiles], _SCHEMA)
    pq.write_table(table, sink, compression="zstd")
    write_atomically(path, sink.getvalue().to_pybytes())


def read_profiles(path: Path) -> list[Profile]:
    table = pq.ParquetFile(path).read()
    rows = table.drop_columns(_ARRAYS).to_pylist()
    for index, row in enumerate(rows):
        row["present"] = dict(row["present"])
        row.update({name: table[name][index].values.to_numpy() for name in _ARRAYS})
    return [Profile(**row) for row in rows]
