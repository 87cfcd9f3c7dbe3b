"""The config's SQL expressions, bound to a file's columns."""

import itertools
import json
from collections.abc import Iterator
from typing import Any, NamedTuple

import duckdb

from clicktide.features.reading import values
from clicktide.features.reading.engine import first_line, literal
from clicktide.features.reading.formats import RawColumn
from clicktide.features.reading.table import Table

_MAX_TRIES = 64


def bind(table: Table, key: str, text: str, textual: bool) -> tuple[str, str]:
    """SQL over the view `unfolded`, and its type. The text may also be a column's bare name.

    A text file's columns have no types. In an expression one is a number if all of its values
    are, unless the result is to be text, or the expression only makes sense the other way.
    """
    if column := table.column(text):
        return column.sql, column.type
    engine = table.engine
    tree = json.loads(engine.one(f"SELECT json_serialize_sql({literal(f'SELECT {text}')})")[0])
    if not _is_one_expression(tree):
        raise table.missing(text, f"data.{table.name}.{key} is neither a column nor an expression")
    references = [
        (node, node["column_names"][1:], column)
        for node in _nodes(tree)
        if node.get("class") == "COLUMN_REF" and (column := table.column(node["column_names"][0]))
    ]
    untyped = {column.sql: column for _, _, column in references if column.type == "VARCHAR"}
    numbers = {sql: found for sql in untyped if (found := _as_numbers(table, untyped[sql]))}
    likely = {sql for sql, n in numbers.items() if not (n.others or n.like_codes or textual)}
    open_to_change = sorted(numbers, key=likely.__contains__)
    changes = (
        set(change)
        for count in range(len(open_to_change) + 1)
        for change in itertools.combinations(open_to_change, count)
    )
    for node, rest, column in references:
        node["column_names"] = [f"<{column.sql}>", *rest]
    template = engine.one(f"SELECT json_deserialize_sql({literal(json.dumps(tree))})")[0]

    errors = []
    for change in itertools.islice(changes, _MAX_TRIES):
        sql = f"({template.removeprefix('SELECT ')})"
        for _, _, column in references:
            value = column.sql
            if column.sql in untyped:
                value = values.present(value, column.type, textual=True)[0]
            if column.sql in likely ^ change:
                value = numbers[column.sql].sql
            sql = sql.replace(f'"<{column.sql}>"', f"({value})")
        try:
            type = engine.types(f"SELECT {sql} AS x FROM unfolded WHERE x IS NULL")["x"]
        except duckdb.Error as error:
            errors.append(first_line(error))
            continue
        table.notes += [
            f"data.{table.name}.{key} takes {found.others:,} values of {found.name!r} for "
            "missing, because they are not numbers."
            for name, found in numbers.items()
            if name in change and found.others
        ]
        return sql, type
    raise table.missing(text, f"data.{table.name}.{key} fails ({errors[0]})")


class _Numbers(NamedTuple):
    """A text column, read as numbers."""

    name: str
    sql: str
    others: int
    """Distinct values that are no numbers."""
    like_codes: bool
    """Some value reads as a number but does not look like one, such as 007 or yes."""


def _as_numbers(table: Table, column: RawColumn) -> _Numbers | None:
    """None if the column has values and none is a number."""
    text = values.present(column.sql, column.type, textual=False)[0]
    decimal = table.decimal_mark("unfolded", text, column.name)
    number = values.as_number("x", "VARCHAR", decimal)
    count, numbers, like_codes, whole = table.engine.one(f"""
        SELECT count(x), count({number}), bool_or(regexp_matches(x, '^0\\d|^\\pL')),
            bool_and({number} % 1 = 0 AND abs({number}) < 9.2e18)
        FROM (SELECT DISTINCT {text} AS x FROM unfolded)""")
    if count and not numbers:
        return None
    read = values.as_whole if whole else values.as_number
    # The lambda names the trimmed text, which would else be worked out at each mention.
    sql = f"list_transform([{text}], lambda x: {read('x', 'VARCHAR', decimal)})[1]"
    return _Numbers(column.name, sql, count - numbers, like_codes or not count)


def _nodes(tree: Any) -> Iterator[dict[str, Any]]:
    if isinstance(tree, dict):
        yield tree
        tree = list(tree.values())
    if isinstance(tree, list):
        for branch in tree:
            yield from _nodes(branch)


def _is_one_expression(tree: dict[str, Any]) -> bool:
    if tree["error"] or len(tree["statements"]) != 1:
        return False
    select = tree["statements"][0]["node"]
    return (
        len(select.get("select_list", ())) == 1
        and not select["select_list"][0].get("alias")
        and select["from_table"]["type"] == "EMPTY"
        and not any(node.get("class") in ("SUBQUERY", "STAR") for node in _nodes(select))
    )
