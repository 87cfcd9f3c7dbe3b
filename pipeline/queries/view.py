"""What `features` prints."""

from pydantic import BaseModel


class Event(BaseModel):
    item_id: str
    category: str
    timestamp: int
    age_days: float
    recent: bool
    """Since the snapshot, so a caller would have to send it."""


class PriceState(BaseModel):
    start: int
    price: float | None
    reference_price: float | None
    discount: float
    price_level: float
    price_rank: float
    change: float
    attributes: dict[str, float]
    interactions: int
    users: list[str]
    live: bool
    """Opened by the row's own price or attributes, which differ from the snapshot's."""


class RankerView(BaseModel):
    user_id: str
    item_id: str
    timestamp: int
    known_user: bool
    """In the logs by that time, like `known_item`."""
    known_item: bool
    logged: bool
    """The logs hold this impression, and its price and own columns were used."""
    snapshot_time: int
    category: str
    price: float | None
    """As a request would carry it. None is unchanged."""
    columns: dict[str, float | str | None]
    history: list[Event]
    """Oldest first, like `states`."""
    states: list[PriceState]
    counters: dict[str, float]
    inputs: dict[str, float]
    """The numbers that go to the MLP, before they are standardized."""
