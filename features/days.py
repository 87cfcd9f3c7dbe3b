"""Examples, kept by day. A day is built again only if something that reaches it has changed."""

import functools
import hashlib
import math
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

import duckdb
from pydantic import BaseModel

from clicktide.features.calendar import to_date
from clicktide.features.index import Index
from clicktide.features.indexing import TIE, write_arrow
from clicktide.features.shards import Shard, ShardSummary, write_shards
from clicktide.schemas import examples
from clicktide.schemas.models import ModelName
from clicktide.schemas.runner import Runner

SHARD_ROWS = 50_000
ORDERING = ("day", "user_order", "item_order")


class Day(BaseModel):
    """One day's examples for one model."""

    day: int
    files: list[Path]
    rows: int
    left_out: int
    late: int
    built: bool
    """By this run, as opposed to found."""


def source_table(model: ModelName, tables: Sequence[str]) -> str:
    """The table whose rows a model learns from."""
    return "impressions" if model == "caen" and "impressions" in tables else "interactions"


def build_days(
    index: Index,
    model: ModelName,
    days: Iterable[int],
    cache: Path,
    slices: Sequence[str] = (),
    workers: int | None = None,
    runner: Runner | None = None,
) -> list[Day]:
    """The examples of those of these days that have rows."""
    events = index.info.events
    sizes = events.rows_by_day(source_table(model, events.tables))
    recipe = repr((_code_digest(), index.features.model_dump_json(), model, tuple(slices)))
    folders = {}
    for day in sorted(sizes.keys() & set(days)):
        key = hashlib.sha256((recipe + index.day_digests[day]).encode()).hexdigest()[:16]
        folders[day] = cache / f"{to_date(day)}-{key}"
    missing = {day: folder for day, folder in folders.items() if not folder.exists()}
    if missing:
        _build(index, model, missing, sizes, slices, workers, runner)
    return [_describe(day, folder, day in missing) for day, folder in folders.items()]


def _build(
    index: Index,
    model: ModelName,
    folders: dict[int, Path],
    sizes: dict[int, int],
    slices: Sequence[str],
    workers: int | None,
    runner: Runner | None,
) -> None:
    table = f"{model}_rows"
    with index.info.events.views(index.features) as database:
        for name in ("user", "item"):
            database.register(f"{name}_codes", index.table(f"{name}_codes"))
        rows = database.sql(_rows_query(index, model, slices, list(folders)))
        write_arrow(rows.to_arrow_reader(SHARD_ROWS), index.folder / f"{table}.arrow", ORDERING)

    sampled = model == "caen" and "impressions" not in index.info.events.tables
    shard_rows = SHARD_ROWS // (1 + sampled * index.features.sampled_negatives)
    staging = {day: index.folder / model / folder.name for day, folder in folders.items()}
    shards, offset = [], 0
    for day, folder in staging.items():
        folder.mkdir(parents=True)
        count = math.ceil(sizes[day] / shard_rows)
        for part in range(count):
            start, stop = (offset + sizes[day] * edge // count for edge in (part, part + 1))
            shards.append(Shard(table, start, stop, folder / f"{part:05}.tfrecord.gz"))
        offset += sizes[day]
    write_shards(index.folder, model, shards, workers, runner)
    (index.folder / f"{table}.arrow").unlink()
    for day, folder in folders.items():
        folder.parent.mkdir(parents=True, exist_ok=True)
        # Across file systems a move is a copy, and half of one must not pass for a day.
        arriving = folder.with_suffix(".partial")
        shutil.rmtree(arriving, ignore_errors=True)
        shutil.move(staging[day], arriving)
        arriving.rename(folder)


def _rows_query(index: Index, model: ModelName, slices: Sequence[str], days: list[int]) -> str:
    """The wanted days' rows, each user's together, in an order that the logs' cannot change."""
    table = source_table(model, index.info.events.tables)
    columns = []
    if table == "impressions":
        columns = ["clicked", "request_id", "price", "position", "weight", "baseline_score"]
        columns += [f't."{n}" AS "column/{n}"' for n in index.features.own("request", "candidate")]
        for name in slices:
            if name not in index.features.columns:
                quoted = name.replace('"', '""')
                columns.append(f't."{quoted}"::VARCHAR AS "column/{quoted}"')
    elif model == "caen":
        columns = [f"{TIE} AS tie"]
    return f"""
        SELECT day, hash(day, coalesce(user_id, timestamp::VARCHAR)) AS user_order, timestamp,
            hash(user_id, item_id, timestamp) AS item_order,
            coalesce(users.code, 0) AS user, items.code AS item, {", ".join(columns)}
        FROM {table} t
        JOIN item_codes items ON items.id = item_id
        LEFT JOIN user_codes users ON users.id = user_id
        WHERE day IN (SELECT unnest({days})) ORDER BY ALL"""


def _describe(day: int, folder: Path, built: bool) -> Day:
    files = sorted(folder.glob("*.tfrecord.gz"))
    shards = [ShardSummary.model_validate_json(f.with_suffix(".json").read_bytes()) for f in files]
    return Day(
        day=day,
        files=files,
        rows=sum(shard.rows for shard in shards),
        left_out=sum(shard.left_out for shard in shards),
        late=shards[0].late,
        built=built,
    )


@functools.cache
def _code_digest() -> str:
    digest = hashlib.sha256(duckdb.__version__.encode())
    for path in [*sorted(Path(__file__).parent.glob("*.py")), Path(examples.__file__)]:
        digest.update(path.read_bytes())
    return digest.hexdigest()
