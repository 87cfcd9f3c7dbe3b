"""The `caen` and `dmfp` sections of the config."""

from typing import Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from clicktide.schemas.base import Section

ModelName = Literal["caen", "dmfp"]
MODEL_NAMES: tuple[ModelName, ...] = ("caen", "dmfp")


class Training(Section):
    """How weights are fitted. Changing these keeps a warm start."""

    batch_size: int = Field(1024, ge=8, le=65536)
    learning_rate: PositiveFloat = 0.002
    embedding_learning_rate: PositiveFloat = 0.05
    embedding_damping: PositiveFloat = 1.0
    """Adagrad's first accumulator. The higher, the more rows an id needs before it moves."""
    max_epochs: PositiveInt = 10
    warm_start: bool = True
    warm_passes: PositiveInt = 1
    min_count: PositiveInt = 2
    """Ids seen less often share the unknown row."""


class RankerTraining(Training):
    negative_rate: float = Field(1.0, gt=0, le=1)
    """The share of unclicked rows to train on. Scores are corrected back to the true rate."""


class RetrieverTraining(Training):
    min_count: PositiveInt = 1
    loss: Literal["softmax", "one_negative"] = "softmax"
    negatives: PositiveInt = 2048
    attention_penalty: float = Field(0.01, ge=0)
    l2: float = Field(0.0, ge=0)
    dropout: float = Field(0.2, ge=0, lt=1)


class Ranker(Section):
    user_encoder: Literal["ub_grua"] = "ub_grua"
    item_encoder: Literal["caen", "none"] = "caen"
    counters: bool = True
    width: PositiveInt = 32
    profile_width: PositiveInt = 16
    heads: PositiveInt = 2
    history: PositiveInt = 20
    mlp: tuple[PositiveInt, ...] = (256, 128, 64)
    training: RankerTraining = RankerTraining()

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"heads ({self.heads}) must divide width ({self.width})")
        return self


class Retriever(Section):
    width: PositiveInt = 128
    short_history: PositiveInt = 4
    hops: PositiveInt = 8
    filters: PositiveInt = 4
    exclude_seen: bool = False
    training: RetrieverTraining = RetrieverTraining()
