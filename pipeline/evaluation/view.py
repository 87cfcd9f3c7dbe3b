"""An evaluation as the gate and the report see it. Nothing here loads TensorFlow."""

from typing import Any

from pydantic import BaseModel, Field

from clicktide.schemas.models import ModelName

DIFFERENCE = "difference"
"""Stands where a scorer's name would: candidate minus live, paired on the same rows."""
DATA = "data"
"""Stands where a scorer's name would: counts and rates of the rows themselves."""
THIN_USERS = 30
THIN_CLASS = 10

Measures = dict[tuple[str, str], tuple[float, tuple[float, float] | None]]
"""Value and interval, by scorer and metric."""


class Estimate(BaseModel):
    value: float
    interval: tuple[float, float] | None = None
    """95%, resampled by user."""


class Slice(BaseModel):
    dimension: str = ""
    name: str = ""
    examples: int = 0
    users: int = 0
    """Each anonymous request counts as one."""
    clicks: int | None = None
    """None for a retriever, whose rows are all positive."""
    scores: dict[str, dict[str, Estimate]] = Field(default_factory=dict)
    """By scorer, then by metric. An undefined metric is absent."""

    @classmethod
    def of(cls, measures: Measures, dimension: str = "", name: str = "") -> "Slice":
        fields: dict[str, Any] = {"dimension": dimension, "name": name, "scores": {}}
        for (scorer, metric), (value, interval) in measures.items():
            if scorer == DATA and metric in cls.model_fields:
                fields[metric] = int(value)
            else:
                estimate = Estimate(value=value, interval=interval)
                fields["scores"].setdefault(scorer, {})[metric] = estimate
        return cls(**fields)

    def get(self, scorer: str, metric: str) -> Estimate | None:
        return self.scores.get(scorer, {}).get(metric)

    @property
    def caveat(self) -> str:
        """Why this slice's figures say little: "one class", "thin" or nothing."""
        rarer = THIN_CLASS if self.clicks is None else min(self.clicks, self.examples - self.clicks)
        if rarer == 0:
            return "one class"
        return "thin" if rarer < THIN_CLASS or self.users < THIN_USERS else ""


class CalibrationBin(BaseModel):
    scorer: str
    weight: float
    predicted: float
    observed: float


CUTOFFS = (10, 20, 40, 50, 60, 80, 100)
METRICS: dict[ModelName, tuple[str, ...]] = {
    "caen": ("auc", "gauc", "ndcg", "logloss", "normalized_entropy", "calibration"),
    "dmfp": (
        "auc",
        *(f"{name}@{k}" for name in ("recall", "ndcg") for k in CUTOFFS),
        "coverage@10",
        "reachable",
    ),
}


class Evaluation(BaseModel):
    model: ModelName
    overall: Slice
    slices: list[Slice] = Field(default_factory=list)
    calibration: list[CalibrationBin] = Field(default_factory=list)

    def headline(self) -> dict[str, float | int | None]:
        """The candidate's metrics over all rows. None where one is undefined."""
        found = {name: self.overall.get("candidate", name) for name in METRICS[self.model]}
        values = {name: estimate.value if estimate else None for name, estimate in found.items()}
        return {"examples": self.overall.examples, **values}
