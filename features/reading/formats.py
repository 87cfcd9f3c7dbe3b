"""Opens a table's files, whatever their formats, as the one view `raw`."""

import collections
import dataclasses
import re

import pyarrow as pa
import pyarrow.parquet as pq

from clicktide.features.reading.engine import (
    Engine,
    blaming,
    file_list,
    first_line,
    literal,
    quoted,
)
from clicktide.features.reading.files import InputFile
from clicktide.features.reading.header import Header, find_header
from clicktide.features.reading.staging import Staged, stage
from clicktide.schemas.errors import InputError
from clicktide.schemas.sources import Source

MAX_ROW_BYTES = 2**20


def plain(name: str) -> str:
    """A column's name without what people vary: `User ID` and `userId` are `user_id`."""
    return re.sub(r"[\s_\-\ufeff]", "", name).casefold()


@dataclasses.dataclass
class RawColumn:
    name: str
    sql: str
    type: str
    absent_from: str | None = None
    """A file that lacks the column."""
    twice_in: str | None = None
    """A file that has two columns of this name."""


@dataclasses.dataclass
class Raw:
    """The view `raw`. Its `file_number` points into `files`, as does that of table `malformed`."""

    files: list[Staged]
    columns: dict[str, RawColumn]
    """By plain name."""
    semicolons: bool
    """Files come from a place where the comma is likely the decimal mark."""


@dataclasses.dataclass
class _Part:
    """Files of one layout: a query with `filename`, and its columns as (name, SQL, type)."""

    first: Staged
    query: str
    columns: list[tuple[str, str, str]]


def open_raw(engine: Engine, table: str, source: Source, inputs: list[InputFile]) -> Raw:
    files = [staged for file in inputs for staged in stage(engine, file, table, source)]
    keys = sorted({key for file in files for key in file.partitions})
    listing = {
        "file_number": pa.array(range(len(files)), pa.int32()),
        "file_name": pa.array([file.name for file in files], pa.string()),
        "file_path": pa.array([str(file.path) for file in files], pa.string()),
    }
    for number, key in enumerate(keys):
        listing[f"key{number}"] = pa.array([file.partitions.get(key) for file in files])
    engine.connection.register("files", pa.table(listing))
    engine.run("CREATE OR REPLACE TABLE malformed (file_number INT, line BIGINT, reason TEXT)")

    groups = collections.defaultdict(list)
    for file in files:
        if layout := _layout(file, source):
            groups[layout].append(file)
    parts = []
    for number, (layout, group) in enumerate(groups.items()):
        with blaming(group[0].name):
            if isinstance(layout, Header):
                part = _delimited(engine, group, layout, f"part{number}", source.quoted)
                _count_malformed(engine, table)
            elif group[0].format == "json":
                part = _json(engine, group, str(layout), f"part{number}")
            else:
                part = _parquet(engine, group)
        own = {plain(name) for name, _, _ in part.columns}
        part.columns += [
            (key, f"files.key{place}", "VARCHAR")
            for place, key in enumerate(keys)
            if plain(key) not in own
        ]
        parts.append(part)
    semicolons = any(isinstance(layout, Header) and layout.separator == ";" for layout in groups)
    return Raw(files, _unite(engine, parts), semicolons)


def _layout(file: Staged, source: Source) -> Header | str | None:
    if file.format == "csv":
        return find_header(file, source)
    if file.format == "json":
        with file.path.open("rb") as stream:
            start = stream.read(4096).lstrip()[:1]
        return {b"": None, b"[": "array"}.get(start, "newline_delimited")
    try:
        return str([(field.name, field.type) for field in pq.read_schema(file.path)])
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{file.name} is not readable Parquet: {first_line(error)}") from None


def _paths(files: list[Staged]) -> str:
    return f"{file_list(*(file.path for file in files))}, hive_partitioning = false"


def _parquet(engine: Engine, files: list[Staged]) -> _Part:
    types = engine.types(f"FROM read_parquet({_paths(files[:1])}, binary_as_string = true)")
    query = f"read_parquet({_paths(files)}, binary_as_string = true, filename = '_path')"
    return _Part(files[0], query, [(name, f"part.{quoted(name)}", types[name]) for name in types])


def _delimited(
    engine: Engine, files: list[Staged], header: Header, name: str, quotes: bool
) -> _Part:
    quote = literal('"' if quotes else "")
    cells = [f"cell{number}" for number in range(len(header.names))]
    repeats_header = " AND ".join(
        f"coalesce({cell}, '') = {literal(title)}"
        for cell, title in zip(cells, header.names, strict=True)
    )
    engine.run(f"""
        CREATE OR REPLACE TABLE {name} AS
        FROM read_csv({_paths(files)}, filename = '_path', auto_detect = false, header = false,
            skip = {header.skip}, delim = {literal(header.separator)}, quote = {quote},
            escape = {quote}, new_line = '\\n', columns = {dict.fromkeys(cells, "VARCHAR")},
            max_line_size = {MAX_ROW_BYTES}, store_rejects = true)
        WHERE trim(concat({", ".join(cells)})) <> '' AND NOT ({repeats_header})""")
    columns = zip(header.names, cells, strict=True)
    return _Part(files[0], name, [(title, cell, "VARCHAR") for title, cell in columns if title])


def _count_malformed(engine: Engine, table: str) -> None:
    errors = "reject_errors JOIN reject_scans USING (scan_id, file_id) JOIN files USING (file_path)"
    for file, line in engine.run(f"""
        SELECT file_name, line FROM {errors}
        WHERE contains(trim(csv_line, chr(10)), chr(10)) ORDER BY ALL LIMIT 1"""):
        raise InputError(
            f"{file}, line {line}: a quotation mark is left open, and takes in the next lines. "
            f"Close it, or set data.{table}.quoted to false if the file never quotes its values"
        )
    engine.run(f"""
        INSERT INTO malformed
        SELECT file_number, line, min(CASE error_type::TEXT
            WHEN 'TOO MANY COLUMNS' THEN 'the line has more cells than the header'
            WHEN 'MISSING COLUMNS' THEN 'the line has fewer cells than the header'
            WHEN 'LINE SIZE OVER MAXIMUM' THEN 'the line is over {MAX_ROW_BYTES >> 20} MiB'
            ELSE 'a quotation mark is out of place' END)
        FROM {errors} WHERE regexp_matches(csv_line, '[^\\s,;|]') GROUP BY ALL;

        DROP TABLE reject_errors; DROP TABLE reject_scans""")


def _json(engine: Engine, files: list[Staged], layout: str, name: str) -> _Part:
    options = f"{_paths(files)}, format = '{layout}', ignore_errors = {layout != 'array'}"
    engine.run(f"""
        CREATE OR REPLACE TABLE {name} AS
        SELECT json, _path, CASE
            WHEN json_type(json) IS DISTINCT FROM 'OBJECT' THEN 'the line is not a JSON object'
            WHEN strlen(json) > {MAX_ROW_BYTES} THEN 'the line is over {MAX_ROW_BYTES >> 20} MiB'
            END AS reason
        FROM read_json_objects({options}, filename = '_path');

        INSERT INTO malformed SELECT file_number, NULL, reason
        FROM {name} JOIN files ON _path = file_path WHERE reason IS NOT NULL""")
    # Values stay text, as in CSV, so that no id passes through a float.
    types = dict(
        engine.run(f"""
            SELECT key, CASE WHEN bool_or(kind = 'ARRAY') THEN 'VARCHAR[]'
                WHEN bool_or(kind = 'OBJECT') THEN 'JSON' ELSE 'VARCHAR' END
            FROM (SELECT unnest(json_keys(json)) AS key, unnest(json_type(json, '$.*')) AS kind
                FROM {name} WHERE reason IS NULL)
            GROUP BY key ORDER BY key""")
    )
    engine.run(f"""
        CREATE OR REPLACE TABLE {name} AS SELECT _path, json_extract_string(json,
            [{", ".join(literal("/" + key.replace("~", "~0").replace("/", "~1")) for key in types)}
            ]::TEXT[]) AS cells
        FROM {name} WHERE reason IS NULL""")
    columns = [
        (key, f"TRY_CAST(TRY_CAST(cells[{place}] AS JSON) AS {type})", type)
        if type != "VARCHAR"
        else (key, f"cells[{place}]", type)
        for place, (key, type) in enumerate(types.items(), 1)
    ]
    return _Part(files[0], name, columns)


def _unite(engine: Engine, parts: list[_Part]) -> dict[str, RawColumn]:
    columns: dict[str, RawColumn] = {}
    for part in parts:
        for name, _, type in part.columns:
            column = columns.setdefault(plain(name), RawColumn(name, f"raw{len(columns)}", type))
            if column.type != type:
                # Text loses nothing, where a common number type would round long ids.
                column.type = "VARCHAR[]" if "[]" in column.type and "[]" in type else "VARCHAR"
    selects = []
    for part in parts:
        cells = ["file_number"]
        for key, column in columns.items():
            found = [sql for name, sql, _ in part.columns if plain(name) == key]
            if not found:
                column.absent_from = part.first.name
            if len(found) > 1:
                column.twice_in = part.first.name
            cells.append(f"CAST({found[0] if found else 'NULL'} AS {column.type}) AS {column.sql}")
        selects.append(
            f"SELECT files.{', '.join(cells)} FROM {part.query} AS part "
            "JOIN files ON part._path = files.file_path"
        )
    query = " UNION ALL ".join(selects) or "SELECT 0 AS file_number WHERE false"
    engine.run(f"CREATE OR REPLACE VIEW raw AS {query}")
    return columns
