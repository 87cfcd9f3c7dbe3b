"""What each table is asked for: the columns to read, their kinds and their rules."""

import dataclasses
from typing import Literal

import pyarrow as pa

from clicktide.schemas.config import Config
from clicktide.schemas.errors import InputError
from clicktide.schemas.features import SCOPE_TABLES, Column
from clicktide.schemas.tables import RESERVED_COLUMNS, TABLES

EVENT_TABLES = ("impressions", "interactions")

Kind = Literal["id", "text", "time", "number", "whole", "flag"]


@dataclasses.dataclass(frozen=True)
class Field:
    name: str
    kind: Kind
    needs: Literal["nothing", "column", "value"] = "nothing"
    """Whether the file must have the column, and whether each row must have a value."""
    fill: float | str | bool | None = None
    sign: Literal["any", "not negative", "positive"] = "any"


_USER, _ITEM = Field("user_id", "id", "value"), Field("item_id", "id", "value")
_TIME = Field("timestamp", "time", "value")
_SEQUENCE = Field("sequence", "whole", fill=0)
_DATES = [Field("valid_from", "time"), Field("recorded_at", "time"), _SEQUENCE]
_EVENT = [
    Field("user_id", "id"),
    _ITEM,
    _TIME,
    _SEQUENCE,
    Field("price", "number", sign="not negative"),
]
FIXED_FIELDS = {
    "impressions": [
        *_EVENT,
        Field("clicked", "flag", "value"),
        Field("request_id", "id"),
        Field("position", "whole", sign="not negative"),
        Field("weight", "number", fill=1, sign="not negative"),
        Field("baseline_score", "number"),
    ],
    "interactions": [*_EVENT, Field("event_type", "text")],
    "prices": [
        _ITEM,
        _TIME,
        Field("price", "number", "value", sign="positive"),
        Field("list_price", "number", sign="not negative"),
        *_DATES,
    ],
    "items": [_ITEM, Field("category", "text"), Field("available", "flag", fill=True), *_DATES],
    "users": [_USER, *_DATES],
    "deletions": [_USER],
}


def column_field(name: str, column: Column) -> Field:
    kind: Kind = "number" if column.type == "numeric" else "text"
    return Field(name, kind, "value" if column.missing == "reject" else "column", column.fill)


def own_fields(config: Config, table: str) -> list[Field]:
    """The columns that the config adds to a table, in the clean file's order."""
    fields = [
        column_field(name, column)
        for name, column in sorted(config.features.columns.items())
        if SCOPE_TABLES[column.scope] == table
    ]
    if table == "prices":
        attributes = config.features.other_attributes
        fields += [Field(name, "number", "column", sign="not negative") for name in attributes]
    if table == "impressions":
        taken = RESERVED_COLUMNS | set(config.features.columns)
        slices = dict.fromkeys(config.evaluation.slices)
        fields += [Field(name, "text", "column") for name in slices if name not in taken]
    if fields and table not in config.data.sources:
        raise InputError(f"the column {fields[0].name!r} is read from data.{table}, which is unset")
    return fields


def clean_schema(config: Config, table: str) -> pa.Schema:
    own = [
        pa.field(field.name, pa.float32() if field.kind == "number" else pa.string())
        for field in own_fields(config, table)
    ]
    return pa.schema([*TABLES[table], *own])
