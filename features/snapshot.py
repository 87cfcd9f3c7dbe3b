"""What a model needs beside its examples: every context at one time, and the ids to learn."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from clicktide.features import contexts
from clicktide.features.index import Index
from clicktide.features.records import encode, write_records
from clicktide.features.trending import trending_items
from clicktide.schemas.features import SCOPE_TABLES
from clicktide.schemas.stored import Snapshot

BATCH_ROWS = 8192


def write_snapshot(index: Index, time: int, folder: Path) -> Snapshot:
    """The contexts of all users and items, as examples. The first of each is nobody's."""
    folder.mkdir(parents=True, exist_ok=True)
    snapshot = Snapshot(
        time=time, **{n: folder / f"{n}.gz" for n in ("users", "items", "trending")}
    )

    def write(name: str, ids: pa.Array, build: Callable[..., contexts.Columns], path: Path) -> None:
        def batch(start: int) -> pa.Array:
            codes = np.arange(start, min(start + BATCH_ROWS, len(ids)))
            times = np.full(len(codes), time)
            columns = {name: ids.take(codes), "snapshot_time": times}
            return encode(columns | build(index, codes, times))

        write_records(map(batch, range(0, len(ids), BATCH_ROWS)), path)

    write("user_id", index.user_ids, contexts.user_contexts, snapshot.users)
    write("item_id", index.item_ids, contexts.item_contexts, snapshot.items)
    write_records([encode(trending_items(index, index.calendar.day([time])))], snapshot.trending)
    return snapshot


def write_id_counts(index: Index, table: str, days: range, path: Path) -> None:
    """How often each id and categorical value occurs in these days: (vocabulary, id, count)."""
    tables = sorted({table, "interactions"})
    events = " UNION ALL ".join(f"SELECT user_id, item_id, day FROM {name}" for name in tables)
    in_days = f"day >= {days.start} AND day < {days.stop}"
    known = f"valid_from < {index.calendar.start(days.stop)}"
    columns = {"category": ("category", "item")} | {
        f"column/{name}": (name, column.scope)
        for name, column in index.features.columns.items()
        if column.type == "categorical"
    }
    queries = [
        f"SELECT '{owner}', {owner}_id, count FROM {owner}_counts" for owner in ("user", "item")
    ]
    for vocabulary, (name, scope) in columns.items():
        if SCOPE_TABLES[scope] == "impressions":
            source = f"count(*) FROM impressions t WHERE {in_days}"
        else:
            joined = f"{scope}s t JOIN {scope}_counts counts USING ({scope}_id)"
            source = f"sum(counts.count) FROM {joined} WHERE {known}"
        queries.append(f"""SELECT '{vocabulary}', t."{name}", {source} GROUP BY ALL""")
    with index.info.events.views(index.features) as database:
        for owner in ("user", "item"):
            database.execute(f"""
                CREATE TABLE {owner}_counts AS
                SELECT {owner}_id, count(*) AS count
                FROM ({events}) WHERE {in_days} GROUP BY ALL""")
        counts = database.sql(f"""
            SELECT vocabulary, id, count::BIGINT AS count
            FROM ({" UNION ALL ".join(queries)}) t(vocabulary, id, count)
            WHERE id IS NOT NULL AND id != ''""").to_arrow_table()
    pq.write_table(counts, path)
