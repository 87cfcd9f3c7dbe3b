"""The `data` section of the config: where each table is and how to read it."""

from typing import Any, Self

from pydantic import Field, model_validator

from clicktide.schemas.base import Section


class Source(Section):
    """One table: a file, folder or glob."""

    path: str
    columns: dict[str, str] = Field(default_factory=dict)
    """Our column name -> the file's column, or an SQL expression over its columns."""
    where: str | None = None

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

    @model_validator(mode="after")
    def _has_events(self) -> Self:
        if self.impressions is None and self.interactions is None:
            raise ValueError("name impressions, interactions or both")
        return self
