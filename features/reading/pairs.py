"""Reads a file of users and items to be scored, by the rules of the logs."""

import dataclasses
from pathlib import Path

from clicktide.features.reading.engine import blaming, literal, open_engine, quoted
from clicktide.features.reading.fields import EVENT_TABLES, Field, column_field
from clicktide.features.reading.files import list_files
from clicktide.features.reading.formats import open_raw
from clicktide.features.reading.parsing import parse
from clicktide.features.reading.rejects import count_rows, settle_rejects
from clicktide.features.reading.table import Table
from clicktide.schemas.config import Config
from clicktide.schemas.errors import InputError
from clicktide.schemas.features import Features
from clicktide.schemas.results import Rows
from clicktide.schemas.sources import Source

PROBLEM = "_problem"
"""The column that says why a row is unusable. No feature's name starts with an underscore."""
GROUP_ROWS = 65_536


@dataclasses.dataclass(frozen=True)
class Pairs:
    path: Path
    """Parquet, with every row of the input in its order. Lines that are no rows come last."""
    rows: Rows
    absent: list[str]
    """The columns that the input does not have. They are null, or hold their `fill`."""
    notes: list[str]


def read_pairs(
    config: Config, features: Features, path: str, folder: Path, *, like_logs: bool, time: int
) -> Pairs:
    """Rows without a timestamp get `time`. `like_logs` applies the logs' names and formats."""
    fields = _fields(features)
    logs = next(name for name in EVENT_TABLES if name in config.data.sources)
    name, source = "pairs", Source(path=path)
    if like_logs:
        name, source = logs, config.data.sources[logs]
        columns = {f.name: source.columns[f.name] for f in fields if f.name in source.columns}
        source = source.model_copy(update={"path": path, "where": None, "columns": columns})
    try:
        return _read(config, name, source, fields, folder, time)
    except InputError as error:
        message = str(error).removeprefix("data.pairs: ")
        if "data.pairs." in message:
            message = message.replace("data.pairs.", f"data.{logs}.")
            message += f"\nThe settings of data.{logs} apply to this file only with --like-logs."
        raise InputError(message) from None


def _fields(features: Features) -> list[Field]:
    own = [column_field(n, features.columns[n]) for n in features.own("request", "candidate")]
    return [
        Field("user_id", "id", "column"),
        Field("item_id", "id", "value"),
        Field("timestamp", "time"),
        *(Field(name, "number", sign="not negative") for name in features.core_attributes),
        *(f if f.needs == "value" else dataclasses.replace(f, needs="nothing") for f in own),
    ]


def _read(
    config: Config, name: str, source: Source, fields: list[Field], folder: Path, time: int
) -> Pairs:
    files, path = list_files(name, source), folder / "pairs.parquet"
    with open_engine(folder, config.timezone) as engine, blaming(source.path):
        # Rows keep their order through a join only on one thread, and on its probing side.
        engine.run("""
            SET threads = 1;
            SET preserve_insertion_order = true;
            SET disabled_optimizers = 'join_order,build_side_probe_side,statistics_propagation'""")
        table = Table(engine, name, source, open_raw(engine, name, source, files))
        parse(table, fields)
        rows = count_rows(table)
        settle_rejects(table, rows, engine.new_folder() / "rejects", config.data.max_rejected)
        if not table.raw.columns:
            raise InputError(f"{source.path} is empty")
        types = {f.name: "FLOAT" if f.kind == "number" else "TEXT" for f in fields}
        columns = {name: f"TRY_CAST({quoted(name)} AS {type})" for name, type in types.items()}
        columns["timestamp"] = f"""CAST(CASE WHEN _reason IS NULL OR timestamp IS NOT NULL
            THEN coalesce(timestamp // 1000000, {time}) END AS BIGINT)"""
        selected = ", ".join(f"{sql} AS {quoted(name)}" for name, sql in columns.items())
        engine.run(f"""
            INSERT INTO parsed (_file, _reason)
            SELECT {len(table.raw.files)}, concat('line ' || line || ': ', reason) FROM malformed
            ORDER BY file_number, line;

            COPY (SELECT {selected}, _reason AS {PROBLEM} FROM parsed ORDER BY _file, rowid)
            TO {literal(path)} (FORMAT parquet, ROW_GROUP_SIZE {GROUP_ROWS})""")
    return Pairs(path, rows, [f.name for f in fields if f.name not in table.origins], table.notes)
