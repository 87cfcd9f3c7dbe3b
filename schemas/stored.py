"""What one stage leaves for the next, and what a pushed version says of itself."""

import datetime
from pathlib import Path

from pydantic import BaseModel, Field

from clicktide.schemas.features import Features
from clicktide.schemas.models import ModelName, Ranker, Retriever

CARD_FILE = "assets.extra/clicktide.json"
WARMUP_FILE = "assets.extra/tf_serving_warmup_requests"


class Snapshot(BaseModel):
    """TFRecord files of every user's and item's context at one time."""

    time: int
    users: Path
    items: Path
    trending: Path


class Blueprint(BaseModel):
    """All that is needed to build a model again."""

    name: ModelName
    features: Features
    caen: Ranker = Ranker()
    dmfp: Retriever = Retriever()
    ordered_ties: bool = False
    """The logs order the events of one second, so a request's order is kept too."""

    @property
    def settings(self) -> Ranker | Retriever:
        return self.caen if self.name == "caen" else self.dmfp

    def differences(self, other: "Blueprint") -> list[str]:
        """The keys that keep the other's weights from serving as this model's start."""
        ignored = {"training", "exclude_seen", "sampled_negatives"}
        sections = {"features": (self.features, other.features)}
        return [
            f"{section}.{key}"
            for section, (ours, theirs) in (
                sections | {self.name: (self.settings, other.settings)}
            ).items()
            for key, value in ours
            if key not in ignored and value != getattr(theirs, key)
        ]


class Card(BaseModel):
    """The file `CARD_FILE` of a version."""

    format: int = 1
    blueprint: Blueprint
    weights_id: str
    """The run that trained the weights. A refreshed or restored version keeps it."""
    trained_through: datetime.date
    evaluated_through: datetime.date
    snapshot_time: int = 0
    histories: bool = True
    metrics: dict[str, float | int | None] = Field(default_factory=dict)
    why: str = ""
    """How this version came to be pushed."""
    rolled_back: list[str] = Field(default_factory=list)
    """The weights that a rollback has rejected."""
