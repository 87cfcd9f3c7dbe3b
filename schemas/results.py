"""What a run says of itself. `run --json` prints it and the report draws it."""

import datetime
from typing import Any

from pydantic import BaseModel, Field


class Rows(BaseModel):
    """One table's count. Always read = used + rejected."""

    read: int = 0
    used: int = 0
    rejected: int = 0
    reasons: dict[str, int] = Field(default_factory=dict)


class Check(BaseModel):
    """One test of a gate."""

    name: str
    passed: bool
    reason: str
    """A plain sentence, for a pass too."""
    value: float | None = None
    bound: str = ""
    """Such as "at least 0.52"."""
    interval: tuple[float, float] | None = None


class DayVerdict(BaseModel):
    """What the data gate made of one day."""

    day: datetime.date
    accepted: bool
    prices_accepted: bool = True
    """A refused day's price changes still count, unless they are what is wrong with it."""
    checks: list[Check] = Field(default_factory=list)
    measures: dict[str, float] = Field(default_factory=dict)


class CurvePoint(BaseModel):
    examples: int
    loss: float
    validation_loss: float | None = None


class StateAttention(BaseModel):
    start: int
    price: float
    users: int
    attention: float


class ItemTimeline(BaseModel):
    """An item's price states, and the attention on each, averaged over its evaluation rows."""

    item_id: str
    timestamp: int
    states: list[StateAttention]


class ModelResult(BaseModel):
    pushed: bool = False
    path: str | None = None
    """The version that this run made live: the candidate, or the live weights refreshed."""
    refreshed: bool = False
    reasons: list[str] = Field(default_factory=list)
    """Why the candidate was refused."""
    override: str | None = None
    """The reason given for pushing past the gate."""
    checks: list[Check] = Field(default_factory=list)
    metrics: dict[str, float | int | None] = Field(default_factory=dict)
    evaluation: str | None = None
    """A folder that `tfma.load_eval_result` opens."""
    examples: str | None = None
    """A folder with `Split-train` and `Split-eval`, until the next run."""
    days_built: list[datetime.date] = Field(default_factory=list)
    """The days whose examples were new or had changed."""
    start: str = ""
    """Warm or cold, and why."""
    train_examples: int = 0
    train_examples_per_second: float = 0.0
    curve: list[CurvePoint] = Field(default_factory=list)
    timelines: list[ItemTimeline] = Field(default_factory=list)


class Window(BaseModel):
    """First and last days, inclusive."""

    train_first: datetime.date
    train_last: datetime.date
    eval_first: datetime.date
    eval_last: datetime.date


class RunResult(BaseModel):
    run_id: str = ""
    started: datetime.datetime | None = None
    version: str = ""
    exit_code: int = 0
    summary: str = ""
    report: str | None = None
    log: str | None = None
    rows: dict[str, Rows] = Field(default_factory=dict)
    rejects: str | None = None
    seconds: dict[str, float] = Field(default_factory=dict)
    window: Window | None = None
    days: list[DayVerdict] = Field(default_factory=list)
    sampled_negatives: bool = False
    """The shop has no impressions, so the ranker's scores are not click rates."""
    notes: list[str] = Field(default_factory=list)
    models: dict[str, ModelResult] = Field(default_factory=dict)
    config: dict[str, Any] = Field(default_factory=dict)
