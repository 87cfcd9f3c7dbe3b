"""The `model_gate` section of the config."""

from pydantic import Field

from clicktide.schemas.base import Section


class ModelGate(Section):
    min_auc: float = Field(0.55, ge=0.5, le=1)
    """The floor of both models, every night. The AUC must also be clear of chance."""
    auc_margin: float = Field(0.005, ge=0, le=1)
    """The AUC that the ranker may lose against the live one."""
    ndcg_margin: float = Field(0.05, ge=0, le=1)
    """The share of the live retriever's NDCG@10 that the new one may lose."""
    calibration_factor: float = Field(1.5, gt=1, allow_inf_nan=False)
    """How many times too high or too low the ranker's predicted clicks may be."""
