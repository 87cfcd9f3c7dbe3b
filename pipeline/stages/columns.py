"""A live model's own columns, after the config has dropped or changed them."""

from pathlib import Path

import pyarrow.parquet as pq

from clicktide.features.reading import CleanLogs
from clicktide.features.reading.fields import clean_schema
from clicktide.schemas.config import Config
from clicktide.schemas.features import SCOPE_TABLES, Features


def lost_columns(live: Features, now: Features, snapshot_only: bool = False) -> list[str]:
    """Those that the clean logs no longer hold in the same table and with the same type."""

    def held(features: Features) -> set[tuple[str, str, str]]:
        columns = {(n, SCOPE_TABLES[c.scope], c.type) for n, c in features.columns.items()}
        return columns | {(name, "prices", "numeric") for name in features.other_attributes}

    lost = held(live) - held(now)
    return sorted(name for name, table, _ in lost if not (snapshot_only and table == "impressions"))


def logs_for(features: Features, config: Config, logs: CleanLogs, folder: Path) -> CleanLogs:
    """The logs without columns that have a name in `features` but another type.

    Those then read as missing, like a column that was dropped. A copy, if needed, goes to `folder`.
    """
    clashes: dict[str, set[str]] = {}
    for name in lost_columns(features, config.features):
        if column := features.columns.get(name):
            table = SCOPE_TABLES[column.scope]
            if name in clean_schema(config, table).names:
                clashes.setdefault(table, set()).add(name)
    if not clashes:
        return logs
    folder.mkdir()
    for path in logs.folder.glob("*.parquet"):
        if path.stem not in clashes:
            (folder / path.name).symlink_to(path)
            continue
        source = pq.ParquetFile(path)
        kept = [name for name in source.schema_arrow.names if name not in clashes[path.stem]]
        schema = source.schema_arrow.empty_table().select(kept).schema
        with pq.ParquetWriter(folder / path.name, schema) as writer:
            for batch in source.iter_batches(columns=kept):
                writer.write_batch(batch)
    return logs.model_copy(update={"folder": folder})
