"""The `data_gate` section of the config."""

import datetime

from pydantic import Field

from clicktide.schemas.base import Section


class DataGate(Section):
    accept: tuple[datetime.date, ...] = ()
    """Days to let through whatever their checks say. The override is recorded with them."""
    min_volume: float = Field(0.25, ge=0, lt=1)
    """The least share of the expected rows that a day may have."""
    click_factor: float = Field(4, gt=1, allow_inf_nan=False)
    """How many times the odds of a click may rise or fall."""
    price_factor: float = Field(8, gt=1, allow_inf_nan=False)
    """A price that is this many times higher or lower than before counts as a jump."""
