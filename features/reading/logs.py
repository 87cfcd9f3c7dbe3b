"""Reads every configured table, from its files to its clean Parquet file."""

from pathlib import Path

import pyarrow.parquet as pq
from pydantic import BaseModel, Field

from clicktide.features.reading.engine import Engine, blaming, literal, open_engine
from clicktide.features.reading.fields import EVENT_TABLES, FIXED_FIELDS, clean_schema, own_fields
from clicktide.features.reading.files import list_files
from clicktide.features.reading.formats import open_raw
from clicktide.features.reading.matching import IdMatch, match_ids
from clicktide.features.reading.parsing import parse
from clicktide.features.reading.rejects import DELETED, count_rows, settle_rejects
from clicktide.features.reading.strays import reject_strays
from clicktide.features.reading.table import Table
from clicktide.features.reading.writing import write_clean
from clicktide.schemas.config import Config
from clicktide.schemas.errors import InputError
from clicktide.schemas.results import Rows
from clicktide.schemas.tables import TABLES

REJECTS_FILE = "rejects.jsonl"


class CleanLogs(BaseModel):
    """A folder of clean tables, and what reading them showed."""

    folder: Path
    rows: dict[str, Rows] = Field(default_factory=dict)
    rejects: Path | None = None
    notes: list[str] = Field(default_factory=list)
    columns: dict[str, dict[str, str]] = Field(default_factory=dict)
    """For each configured table, our column name -> the file's column or expression."""
    matches: list[IdMatch] = Field(default_factory=list)


def read_logs(config: Config, folder: Path) -> CleanLogs:
    """Write every table of `schemas.tables` into `folder`, an absent one as an empty file."""
    schemas = {name: clean_schema(config, name) for name in TABLES}
    sources = config.data.sources
    for name, source in sources.items():
        list_files(name, source)  # A mistyped path should not wait for the large tables.
    folder.mkdir(parents=True, exist_ok=True)
    rejects = folder / REJECTS_FILE
    rejects.unlink(missing_ok=True)
    logs = CleanLogs(folder=folder)
    with open_engine(folder, config.timezone) as engine:
        for name in sorted(TABLES, key=lambda name: name != "deletions"):
            path = folder / f"{name}.parquet"
            if name not in sources:
                pq.write_table(schemas[name].empty_table(), path)
                continue
            with blaming(sources[name].path):
                table, logs.rows[name] = _read_table(engine, config, name, rejects)
                write_clean(engine, name, schemas[name], path)
            logs.columns[name] = table.origins
            logs.notes += table.notes
        logs.matches, notes = match_ids(engine, config, folder)
    logs.notes += notes
    logs.rejects = rejects if rejects.exists() else None
    return logs


def read_deletions(config: Config) -> list[str]:
    """The users who asked to be deleted, sorted."""
    if config.data.deletions is None:
        return []
    with open_engine() as engine, blaming(config.data.deletions.path):
        _read_table(engine, config, "deletions", None)
        return [user for (user,) in engine.run("FROM deleted ORDER BY user_id")]


def _read_table(
    engine: Engine, config: Config, name: str, rejects: Path | None
) -> tuple[Table, Rows]:
    """Leave the table in `parsed`. The deletions also stay in `deleted`, for later tables."""
    source = config.data.sources[name]
    table = Table(engine, name, source, open_raw(engine, name, source, list_files(name, source)))
    parse(table, FIXED_FIELDS[name] + own_fields(config, name))
    if name == "deletions":
        engine.run("CREATE TABLE deleted AS SELECT DISTINCT user_id FROM parsed")
    elif config.data.deletions and "user_id" in table.origins:
        engine.run(f"""
            UPDATE parsed SET _reason = {literal(DELETED)} WHERE user_id IN (FROM deleted)""")
    if name in EVENT_TABLES:
        reject_strays(engine)
    rows = count_rows(table)
    if name == "deletions":
        # An unreadable request to be deleted must not pass as a reject.
        settle_rejects(table, rows, None, 0)
        return table, rows
    settle_rejects(table, rows, rejects, config.data.max_rejected)
    if not rows.used:
        labelled = next(events for events in EVENT_TABLES if events in config.data.sources)
        # Files without even a header are what a failed export leaves.
        if name == labelled or not table.raw.columns:
            filtered = f" that pass data.{name}.where" if source.where else ""
            raise InputError(f"{source.path} has no rows of {name}{filtered}")
        table.notes.append(f"{name}: {source.path} has no rows.")
    elif name in EVENT_TABLES and "user_id" not in table.origins:
        table.notes.append(
            f"{name} has no user_id column, so all of its rows are anonymous. "
            f"If it has one by another name, set data.{name}.columns.user_id."
        )
    return table, rows
