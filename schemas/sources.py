"""The `data` section of the config: where each table is and how to read it."""

from typing import Any, Literal, Self

from pydantic import ConfigDict, Field, field_validator, model_validator

from clicktide.schemas.base import Section


class Source(Section):
    """One table: a file, folder or glob."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    path: str = Field(min_length=1)
    columns: dict[str, str | None] = Field(default_factory=dict)
    """Our column name -> the file's column, an SQL expression over its columns, or null: unused."""
    where: str | None = None
    lists: tuple[str, ...] = ()
    """The file's columns that hold a slate. Each place in the lists becomes a row."""
    list_separator: str = Field("|", min_length=1)

    # The next keys settle what the files leave open.
    format: Literal["parquet", "csv", "json", "xlsx"] | None = None
    encoding: str | None = None
    separator: str | None = Field(None, pattern=r'^[^"\r\n]$')
    quoted: bool = True
    """False where a quotation mark is a character like any other."""
    decimal: Literal[".", ","] | None = None
    time_format: str | None = Field(None, pattern=r"%|^(unix|excel)$")
    sheet: str | None = None

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, value: str | None) -> str | None:
        try:
            "a".encode(value or "utf-8")
        except LookupError:
            raise ValueError(f"expected an encoding such as cp1252, got {value!r}") from None
        return value

    @model_validator(mode="before")
    @classmethod
    def _from_path(cls, value: Any) -> Any:
        return {"path": value} if isinstance(value, str) else value


class Data(Section):
    impressions: Source | None = None
    interactions: Source | None = None
    prices: Source | None = None
    items: Source | None = None
    users: Source | None = None
    deletions: Source | None = None
    max_rejected: float = Field(0.02, ge=0, le=1)
    """The share of a table's rows that may be unusable before the run stops."""
    min_id_match: float = Field(0.1, ge=0, le=1)
    """The share of ids that two tables must have in common, of the one with fewer ids."""

    @property
    def sources(self) -> dict[str, Source]:
        """The tables that the config names."""
        return {name: source for name, source in self if isinstance(source, Source)}

    @model_validator(mode="after")
    def _has_events(self) -> Self:
        if self.impressions is None and self.interactions is None:
            raise ValueError("name impressions, interactions or both")
        return self
