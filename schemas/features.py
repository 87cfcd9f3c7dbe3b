"""The `features` section of the config: all that decides what an example holds."""

import re
from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from clicktide.schemas.base import DAY, Duration, Section

Scope = Literal["request", "candidate", "item", "user"]
SCOPE_TABLES = {
    "request": "impressions",
    "candidate": "impressions",
    "item": "items",
    "user": "users",
}


class Column(Section):
    """A feature of the user's own."""

    scope: Scope
    type: Literal["numeric", "categorical"]
    missing: Literal["flag", "reject", "fill"] = "flag"
    """Tell the model that the value is missing, reject the row, or put `fill` in its place."""
    fill: float | str | None = None

    @model_validator(mode="after")
    def _fill_fits(self) -> Self:
        if (self.missing == "fill") != (self.fill is not None):
            raise ValueError("`missing: fill` and a `fill` value go together")
        if self.fill is not None and isinstance(self.fill, str) != (self.type == "categorical"):
            raise ValueError("`fill` must be a number for a numeric column, else text in quotes")
        return self


class Features(Section):
    snapshot_every: Duration = DAY
    snapshot_lag: Duration = 0
    history: int = Field(200, ge=1, le=2000)
    states: int = Field(8, ge=1, le=32)
    state_users: int = Field(50, ge=1, le=500)
    item_users: int = Field(0, ge=0, le=200)
    """An item's last users, with their times. An item encoder that reads them turns 0 into 30."""
    state_window: Duration = 30 * DAY
    price_threshold: float = Field(0.01, ge=0, lt=1)
    core_attributes: tuple[str, ...] = ("price",)
    columns: dict[str, Column] = Field(default_factory=dict)
    sampled_negatives: int = Field(5, ge=1, le=100)
    """Per interaction, where the shop has no impressions."""

    @field_validator("snapshot_every")
    @classmethod
    def _divides_a_day(cls, value: int) -> int:
        if value and DAY % value:
            raise ValueError("must be 0, or divide a day evenly (1d, 6h, 15m)")
        return value

    @field_validator("state_window")
    @classmethod
    def _whole_days(cls, value: int) -> int:
        if not 0 < value <= 366 * DAY or value % DAY:
            raise ValueError("must be whole days, from 1d to 366d")
        return value

    @model_validator(mode="after")
    def _names_are_free(self) -> Self:
        from clicktide.schemas.signatures import RESERVED_INPUTS
        from clicktide.schemas.tables import RESERVED_COLUMNS

        if "price" not in self.core_attributes:
            raise ValueError("core_attributes must include price")
        names = [*self.other_attributes, *self.columns]
        for name in names:
            if not re.fullmatch(r"[a-z][a-z0-9_]{0,63}", name):
                raise ValueError(
                    f"{name!r} must be lower-case letters, digits and _. "
                    "Map the file's own spelling to it under the table's `columns`"
                )
            if name in RESERVED_COLUMNS | RESERVED_INPUTS or names.count(name) > 1:
                raise ValueError(f"the name {name!r} is taken")
        return self

    @property
    def other_attributes(self) -> list[str]:
        """The core attributes besides price: numbers or yes/no in the prices table."""
        return [name for name in self.core_attributes if name != "price"]

    def own(self, *scopes: Scope, type: str | None = None) -> list[str]:
        """Names of the user's own columns in these scopes, sorted."""
        return sorted(
            name
            for name, column in self.columns.items()
            if column.scope in scopes and type in (None, column.type)
        )
