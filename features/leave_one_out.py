"""Next-item benchmarks' protocol: a user's last event is the test, the one before validates.

It lets a model train on other users' future, so it is for comparing with published figures only.
"""

import shutil
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from clicktide.features.events import Events
from clicktide.features.examples import build_examples
from clicktide.features.index import Index
from clicktide.features.indexing import TIE, build_index
from clicktide.features.records import write_records
from clicktide.features.timeline import TIME_BITS
from clicktide.schemas.errors import InputError
from clicktide.schemas.features import Features

SHARD_ROWS = 20_000


class Split(NamedTuple):
    files: list[Path]
    rows: int


def leave_one_out(events: Events, features: Features, folder: Path, id_counts: Path) -> list[Split]:
    """The retriever's training, validation and test examples. All items are in its catalogue."""
    index = build_index(_untied(events, folder / "logs"), features, range(0, 0), folder / "index")
    timeline = index.timeline("user_events")
    users, rows = timeline.keys >> TIME_BITS, np.arange(len(timeline.keys))
    earlier = rows - np.searchsorted(users, users)
    later = np.searchsorted(users, users, side="right") - rows - 1
    held_out = (later < 2) & (earlier + later >= 2)
    parts = [~held_out & (earlier > 0), held_out & (later == 1), held_out & (later == 0)]
    if not all(part.any() for part in parts):
        raise InputError("Leave-one-out needs users with four interactions or more.")

    counts = np.bincount(timeline["item"][parts[0]], minlength=len(index.item_ids))[1:] + 1
    ids = {"vocabulary": ["item"] * len(counts), "id": index.item_ids[1:], "count": counts}
    pq.write_table(pa.table(ids), id_counts)
    table = pa.table({"user": users, "item": timeline["item"], "timestamp": timeline.times(rows)})
    return [
        _write(index, table.take(np.random.default_rng(0).permutation(rows[part])), folder / name)
        for name, part in zip(("train", "validation", "test"), parts, strict=True)
    ]


def _untied(events: Events, folder: Path) -> Events:
    """The logs with each user's events moved at least a second apart, in the order they have."""
    folder.mkdir(parents=True)
    with events.views(Features()) as database:
        database.sql(f"""
            SELECT user_id, item_id, 0 AS nanos, 0 AS sequence, day,
                place + max(timestamp - place) OVER (PARTITION BY user_id ORDER BY place)
                    AS timestamp
            FROM (
                SELECT *, row_number() OVER (
                    PARTITION BY user_id ORDER BY timestamp, nanos, sequence, {TIE}) AS place
                FROM interactions WHERE user_id IS NOT NULL)""").to_parquet(
            str(folder / "interactions.parquet")
        )
    shutil.copy(events.folder / "items.parquet", folder)
    for table in ("impressions", "prices", "users"):
        empty = pq.read_schema(events.folder / f"{table}.parquet").empty_table()
        pq.write_table(empty, folder / f"{table}.parquet")
    return Events(folder=folder, timezone=events.timezone, tables=["interactions", "prices"])


def _write(index: Index, rows: pa.Table, prefix: Path) -> Split:
    files: list[Path] = []
    for start in range(0, len(rows), SHARD_ROWS):
        files.append(prefix.with_name(f"{prefix.name}-{len(files):05}.tfrecord.gz"))
        write_records(build_examples(index, "dmfp", rows[start : start + SHARD_ROWS]), files[-1])
    return Split(files, len(rows))
