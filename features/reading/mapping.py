"""From the file's columns to ours: names, expressions and the row filter."""

from clicktide.features.reading import values
from clicktide.features.reading.expressions import bind
from clicktide.features.reading.fields import Field
from clicktide.features.reading.slates import unfold
from clicktide.features.reading.table import Table
from clicktide.schemas.errors import InputError

_SLATE_COLUMNS = {"position": ("slate_place", "BIGINT"), "request_id": ("slate_id", "VARCHAR")}


def map_columns(table: Table, fields: list[Field]) -> dict[str, str]:
    """Make the table `mapped`, whose column `given<n>` is field n. Returns the types by name."""
    source, engine = table.source, table.engine
    names = [field.name for field in fields]
    for name in source.columns:
        if name not in names:
            raise InputError(
                f"data.{table.name}.columns: {name!r} is not one of {', '.join(names)}. Our name "
                "goes on the left, and a feature of your own also goes under features.columns"
            )
    has_slates = unfold(table, fields)

    selected, types = [], {}
    for number, field in enumerate(fields):
        found = _find(table, field)
        if found is None and has_slates and field.name not in source.columns:
            found = _SLATE_COLUMNS.get(field.name)
        sql, type = found or ("NULL::BIGINT", "BIGINT")
        if type.endswith("]") or type.startswith(("STRUCT", "MAP")):
            problem = "it holds lists or records, not single values"
            choices = "the columns of a slate, or pick one value with an expression"
            raise table.doubt(table.origins[field.name], problem, "lists", choices)
        textual = field.kind in ("id", "text") and field.name != "user_id"
        sql, types[field.name] = values.present(sql, type, textual)
        selected.append(f"{sql} AS given{number}")

    condition = "true"
    if source.where and table.raw.columns:
        condition = bind(table, "where", source.where, textual=False)[0]
    engine.run(f"""
        CREATE OR REPLACE TABLE mapped AS
        SELECT file_number, slate_problem, {", ".join(selected)} FROM unfolded WHERE {condition}""")
    if source.where:
        (count,) = engine.one("SELECT (SELECT count(*) FROM unfolded) - count(*) FROM mapped")
        table.notes.append(f"{table.name}: `where` left out {count:,} rows.")
    return types


def _find(table: Table, field: Field) -> tuple[str, str] | None:
    """The SQL and type that give a field, or None if the files do not have it."""
    if not table.raw.columns:
        return None
    text = table.source.columns.get(field.name, field.name)
    if field.name == text == "timestamp" and table.name == "prices" and not table.column(text):
        text = table.source.columns.get("valid_from", "valid_from")
    column = table.column(text) if text else None
    key = f"columns.{field.name}"
    if text is None or (column is None and text not in table.source.columns.values()):
        if field.needs != "nothing":
            raise table.missing(field.name, f"name its column in data.{table.name}.{key}")
        return None
    if column and column.absent_from:
        lack = f"{column.absent_from} lacks the column {column.name!r}, which other files have"
        if field.needs == "value" or field.name == "user_id":
            raise InputError(lack)
        table.notes.append(f"{lack}.")
    table.origins[field.name] = column.name if column else text
    return bind(table, key, text, textual=field.kind in ("id", "text"))
