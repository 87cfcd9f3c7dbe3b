"""Writes the usable rows of `parsed` as a clean table."""

from pathlib import Path

import pyarrow as pa

from clicktide.features.reading.engine import Engine, literal, quoted
from clicktide.features.reading.fields import EVENT_TABLES
from clicktide.schemas.base import DAY

_SQL_TYPES = {
    pa.string(): "VARCHAR",
    pa.int8(): "TINYINT",
    pa.int32(): "INTEGER",
    pa.int64(): "BIGINT",
    pa.float32(): "FLOAT",
    pa.bool_(): "BOOLEAN",
}


def write_clean(engine: Engine, table: str, schema: pa.Schema, path: Path) -> None:
    special = {name: f"nullif({name}, 0)" for name in ("price", "list_price")}
    rows = "SELECT * FROM parsed WHERE _reason IS NULL"
    if table in EVENT_TABLES:
        rows = f"SELECT *, timestamp // 1000000 AS _second FROM ({rows})"
        special["nanos"] = "timestamp % 1000000 * 1000 + _timestamp_nanos"
    elif table != "deletions":
        rows = _as_of(table, schema, rows)
    special |= {"timestamp": "_second", "valid_from": "_second", "day": _day(engine.timezone)}
    columns = ", ".join(
        f"CAST({special.get(field.name, quoted(field.name))} AS {_SQL_TYPES[field.type]}) "
        f"AS {quoted(field.name)}"
        for field in schema
    )
    # With statistics, a column that happens to have no null would be written as not nullable.
    engine.run(f"""
        SET disabled_optimizers = 'statistics_propagation';
        COPY (SELECT {columns} FROM ({rows})) TO {literal(path)} (FORMAT parquet);
        RESET disabled_optimizers;
        DROP TABLE parsed""")


def _day(timezone: str) -> str:
    if timezone == "UTC":
        return f"_second // {DAY}"
    return "to_timestamp(_second)::TIMESTAMP::DATE - DATE '1970-01-01'"


def _as_of(table: str, schema: pa.Schema, rows: str) -> str:
    """One row for each key and second: of the rows known by then, the last to come into force."""

    def nanos(name: str) -> str:
        return f"greatest({name}, 0) * 1000 + _{name}_nanos"  # greatest() makes null 0

    key = schema.names[0]
    values = [quoted(name) for name in schema.names[1:] if name not in ("timestamp", "day")]
    dated = ["valid_from", "timestamp"] if table == "prices" else ["valid_from"]
    in_force = f"""CASE WHEN coalesce({", ".join(dated)}) IS NULL THEN _recorded
        ELSE greatest({", ".join(map(nanos, dated))}) END"""
    order = ", ".join(
        f"{name} NULLS FIRST" for name in ("_second", "_in_force", "_recorded", "sequence", *values)
    )
    window = f"(PARTITION BY {key} ORDER BY {order} ROWS UNBOUNDED PRECEDING)"
    attributes = schema.names[schema.names.index("list_price") + 1 :] if table == "prices" else []
    carried = [
        f"coalesce(last_value({name} IGNORE NULLS) OVER {window}, 0) AS {name}"
        for name in map(quoted, attributes)
    ]
    return f"""
        WITH timed AS (
            SELECT *, {nanos("recorded_at")} AS _recorded, {in_force} AS _in_force,
                (greatest(_in_force, _recorded) + 999999999) // 1000000000 AS _second
            FROM ({rows})),
        current AS (FROM timed QUALIFY _in_force = max(_in_force) OVER {window}),
        marked AS (SELECT *, row_number() OVER {window} AS _place FROM current),
        carried AS (
            SELECT * REPLACE ({", ".join([f"{key} AS {key}", *carried])})
            FROM marked)
        FROM carried QUALIFY _place = max(_place) OVER (PARTITION BY {key}, _second)"""
