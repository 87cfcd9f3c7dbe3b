"""Gives each mapped value its type, and each unusable row its reason."""

import functools

from clicktide.features.reading import values
from clicktide.features.reading.engine import literal, quoted
from clicktide.features.reading.fields import Field
from clicktide.features.reading.mapping import map_columns
from clicktide.features.reading.table import Table
from clicktide.features.reading.times import as_time

_FLOAT32_MAX = 3e38
_YEAR_2200 = 7_258_118_400 * 10**6
_EXPECTED = {
    "time": "a time",
    "number": "a number",
    "whole": "a whole number",
    "flag": "0/1, true/false or yes/no",
}


def parse(table: Table, fields: list[Field]) -> None:
    """Make the table `parsed`: the fields by name, `_file`, and `_reason` and `_row` if unusable.

    A time is Unix microseconds, and `_<name>_nanos` holds the rest.
    """
    types = map_columns(table, fields)
    _note_empty_columns(table, fields)
    read, final, shown = [], [], []
    problems = [("slate_problem IS NOT NULL", "slate_problem")]
    for number, field in enumerate(fields):
        given, value, type = f"given{number}", f"value{number}", types[field.name]
        if field.kind == "time":
            doubt = functools.partial(table.doubt, table.origins.get(field.name, field.name))
            sql, nanos = as_time(
                table.engine, "mapped", given, type, table.source.time_format, doubt
            )
            final.append(f"{nanos} AS _{field.name}_nanos")
        else:
            sql = _read(table, field, given, type)
        read.append(f"{sql} AS {value}")
        problems += [
            (condition, literal(f"{field.name} {problem}"))
            for condition, problem in _problems(field, given, value, type)
        ]
        if field.fill is not None:
            value = f"coalesce({value}, {literal(field.fill)})"
        final.append(f"{value} AS {quoted(field.name)}")
        if field.name in table.origins:
            shown.append(f"{literal(field.name)}, left({given}::TEXT, 300)")
    reason = " ".join(f"WHEN {condition} THEN {text}" for condition, text in problems)
    table.engine.run(f"""
        CREATE OR REPLACE TABLE parsed AS
        SELECT file_number AS _file, _reason, {", ".join(final)},
            CASE WHEN _reason IS NOT NULL THEN json_object({", ".join(shown)}) END AS _row
        FROM (SELECT *, CASE {reason} END AS _reason
            FROM (SELECT *, {", ".join(read)} FROM mapped));
        DROP TABLE mapped""")


def _note_empty_columns(table: Table, fields: list[Field]) -> None:
    counts = ", ".join(f"count(given{number})" for number in range(len(fields)))
    rows, *filled = table.engine.one(f"SELECT count(*), {counts} FROM mapped")
    for field, count in zip(fields, filled, strict=True):
        if rows and not count and field.name in table.origins:
            table.notes.append(f"{table.name}: {table.origins[field.name]!r} has no values.")


def _read(table: Table, field: Field, given: str, type: str) -> str:
    if field.kind == "id":
        return values.as_text(given)
    if field.kind == "text":
        return f"replace({values.as_text(given)}, chr(160), ' ')"
    decimal = "."
    if type == "VARCHAR":
        decimal = table.decimal_mark("mapped", given, table.origins[field.name])
    if field.kind == "whole":
        return values.as_whole(given, type, decimal)
    number = values.as_number(given, type, decimal)
    if field.kind == "flag":
        return f"CASE {number} WHEN 1 THEN true WHEN 0 THEN false END"
    return number


def _problems(field: Field, given: str, value: str, type: str) -> list[tuple[str, str]]:
    problems = [(f"{given} IS NULL", "is missing")] if field.needs == "value" else []
    if field.kind in _EXPECTED:
        problems.append(
            (f"{given} IS NOT NULL AND {value} IS NULL", f"is not {_EXPECTED[field.kind]}")
        )
    else:
        limit = values.MAX_TEXT_BYTES
        problems.append((f"strlen({value}) > {limit}", f"is over {limit} bytes long"))
    if field.kind == "id":
        problems += [
            (values.lost_digits(given, type), "was rounded by a float; export it as text"),
            (f"starts_with({value}, '[') AND ends_with({value}, ']')", "is a list; see `lists`"),
        ]
    if field.kind == "time":
        if type == "FLOAT":
            problems.append((values.lost_digits(given, type), "was rounded by a 32-bit float"))
        problems.append((f"{value} > {_YEAR_2200}", "is in the far future"))
    if field.kind == "number" or field.name == "position":
        largest = _FLOAT32_MAX if field.kind == "number" else 2**31
        problems.append((f"NOT abs({value}) < {largest}", "is infinite or too large"))
    if field.sign == "positive":
        problems.append((f"TRY_CAST({value} AS FLOAT) <= 0", "is not above 0"))
    if field.sign == "not negative":
        problems.append((f"{value} < 0", "is negative"))
    return problems
