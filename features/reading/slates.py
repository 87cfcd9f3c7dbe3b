"""Unfolds slates that are stored as lists in one row."""

from clicktide.features.reading.engine import literal
from clicktide.features.reading.fields import Field
from clicktide.features.reading.formats import RawColumn
from clicktide.features.reading.table import Table

MAX_SLATE = 1000


def unfold(table: Table, fields: list[Field]) -> bool:
    """Make the view `unfolded`, with a row for each place in a slate. True if there are slates.

    It adds `slate_problem`, and for slates `slate_place` and `slate_id`. A slate with a problem
    stays one row, as does an empty one.
    """
    columns = _list_columns(table, fields)
    if not columns:
        table.engine.run(
            "CREATE OR REPLACE VIEW unfolded AS SELECT *, NULL::TEXT AS slate_problem FROM raw"
        )
        return False
    lists = ", ".join(f"{_as_list(table, column)} AS {column.sql}" for column in columns)
    sizes = ", ".join(f"len({column.sql})" for column in columns)
    places = ", ".join(
        f"unnest(CASE WHEN whole THEN {column.sql} END) AS {column.sql}" for column in columns
    )
    everything = ", ".join(f"{column.sql}::TEXT" for _, column in sorted(table.raw.columns.items()))
    table.engine.run(f"""
        CREATE OR REPLACE VIEW unfolded AS
        SELECT * REPLACE ({places}),
            unnest(CASE WHEN whole THEN range(1, slate_size + 1) ELSE [1] END) AS slate_place
        FROM (SELECT *, greatest({sizes}) AS slate_size,
                CASE WHEN slate_size > {MAX_SLATE} THEN 'the slate has over {MAX_SLATE:,} items'
                    WHEN slate_size > least({sizes}) THEN 'the lists differ in length'
                    END AS slate_problem,
                slate_problem IS NULL AND slate_size > 0 AS whole
            FROM (SELECT * REPLACE ({lists}), md5(to_json([{everything}])) AS slate_id
                FROM raw))""")
    for column in columns:
        column.type = column.type.removesuffix("[]")
    return True


def _list_columns(table: Table, fields: list[Field]) -> list[RawColumn]:
    """Those that the config names. Else, if the item is a true list, all mapped true lists."""
    if table.source.lists:
        named = {name: table.column(name) for name in table.source.lists}
        for name, column in named.items():
            if column is None:
                raise table.missing(name, f"correct data.{table.name}.lists")
    else:
        mapping = table.source.columns
        named = {f.name: table.column(mapping.get(f.name, f.name) or "") for f in fields}
        named = {name: c for name, c in named.items() if c and c.type.endswith("[]")}
        if "item_id" not in named:
            return []
    return list({column.sql: column for column in named.values() if column}.values())


def _as_list(table: Table, column: RawColumn) -> str:
    if column.type.endswith("[]"):
        return column.sql
    column.type = "VARCHAR"
    text = f"nullif(trim({column.sql}::TEXT), '')"
    return f"""CASE WHEN starts_with({text}, '[') THEN TRY_CAST({text} AS TEXT[])
        ELSE string_split({text}, {literal(table.source.list_separator)}) END"""
