"""The `caen` and `dmfp` sections of the config."""

from typing import Any, ClassVar, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from clicktide.schemas.base import Section

ModelName = Literal["caen", "dmfp"]
MODEL_NAMES: tuple[ModelName, ...] = ("caen", "dmfp")

RetrieverEncoder = Literal[
    "dmfp", "dmfp_l", "dmfp_s", "cnn_pooling", "atrank", "atrank_t", "caser", "shan", "gru4rec",
    "youtubenet",
]  # fmt: skip
UserEncoder = Literal["ub_grua", "none", "svdpp", "pnn", "dien", "din", RetrieverEncoder]
VisitorEncoder = Literal["topo_lstm", "dib", "ib_grua", "tien"]
"""The item encoders that read `features.item_users`."""
ItemEncoder = Literal["caen", "caen_ns", "caen_nh", "caen_nf", "none", VisitorEncoder]


class Training(Section):
    """How weights are fitted. Changing these keeps a warm start."""

    batch_size: int = Field(1024, ge=8, le=65536)
    optimizer: Literal["adam_adagrad", "adam", "sgd"] = "adam_adagrad"
    """`adam_adagrad` has Adagrad for embeddings. The others use `learning_rate` for them too."""
    learning_rate: PositiveFloat = 0.002
    final_learning_rate: NonNegativeFloat | None = None
    """If set, `learning_rate` falls to it along one cosine over the whole of a cold start."""
    embedding_learning_rate: PositiveFloat = 0.05
    embedding_damping: PositiveFloat = 1.0
    """Adagrad's first accumulator. The higher, the more rows an id needs before it moves."""
    max_epochs: PositiveInt = 10
    warm_start: bool = True
    warm_passes: PositiveInt = 1
    min_count: PositiveInt = 2
    """Ids seen less often share the unknown row."""
    mixed_precision: bool = True
    """Wide matrix products in bfloat16, where the processor or GPU has it."""


class RankerTraining(Training):
    embedding_learning_rate: PositiveFloat = 0.2
    embedding_damping: PositiveFloat = 16.0
    negative_rate: float = Field(1.0, gt=0, le=1)
    """The share of unclicked rows to train on. Scores are corrected back to the true rate."""


class RetrieverTraining(Training):
    min_count: PositiveInt = 1
    loss: Literal["softmax", "one_negative"] = "softmax"
    negatives: PositiveInt = 2048
    attention_penalty: float = Field(0.01, ge=0)
    l2: float = Field(0.0, ge=0)
    dropout: float = Field(0.2, ge=0, lt=1)


class ModelSection(Section):
    PAPER: ClassVar[dict[str, Any]]

    preset: Literal["paper"] | None = None
    """Other defaults. Keys that are set still win."""

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, given: Any) -> Any:
        if not isinstance(given, dict) or given.get("preset") != "paper":
            return given
        training = given.get("training", {})
        if isinstance(training, Training):
            training = training.model_dump(exclude_unset=True)
        if isinstance(training, dict):
            training = cls.PAPER["training"] | training
        return cls.PAPER | given | {"training": training}


def _check_heads(heads: int, width: int) -> None:
    if width % heads:
        raise ValueError(f"heads ({heads}) must divide width ({width})")


class Ranker(ModelSection):
    PAPER: ClassVar[dict[str, Any]] = {
        "user_encoder": "ub_grua",
        "item_encoder": "caen",
        "counters": False,
        "affinity": False,
        "width": 32,
        "profile_width": 16,
        "history": 20,
        "mlp": (1024, 512, 128),
        "training": {
            "batch_size": 1024,
            "optimizer": "adam",
            "learning_rate": 1e-4,
            "final_learning_rate": 5e-5,
        },
    }

    user_encoder: UserEncoder = "ub_grua"
    item_encoder: ItemEncoder = "caen"
    counters: bool = True
    affinity: bool = True
    width: PositiveInt = 32
    profile_width: PositiveInt = 16
    heads: PositiveInt = 2
    history: PositiveInt = 20
    short_history: PositiveInt = 4
    mlp: tuple[PositiveInt, ...] = (256, 128, 64)
    training: RankerTraining = RankerTraining()

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        _check_heads(self.heads, self.width)
        return self


class Retriever(ModelSection):
    PAPER: ClassVar[dict[str, Any]] = {
        "encoder": "dmfp",
        "counters": False,
        "temperature": None,
        "width": 128,
        "short_history": 4,
        "hops": 8,
        "training": {
            "batch_size": 16,
            "optimizer": "sgd",
            "learning_rate": 1.0,
            "final_learning_rate": 0.01,
            "loss": "one_negative",
            "attention_penalty": 3e-3,
            "l2": 5e-4,
            "dropout": 0.0,
        },
    }

    encoder: RetrieverEncoder = "dmfp"
    counters: bool = True
    temperature: PositiveFloat | None = 0.1
    """If set, a score starts as a cosine divided by it, in place of a product of vectors."""
    width: PositiveInt = 128
    short_history: PositiveInt = 4
    hops: PositiveInt = 8
    filters: PositiveInt = 4
    history: PositiveInt = 50
    """The last events that the encoders over padded lists read. DMFP reads all."""
    heads: PositiveInt = 8
    exclude_seen: bool = False
    training: RetrieverTraining = RetrieverTraining()

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.encoder in ("atrank", "atrank_t"):
            _check_heads(self.heads, self.width)
        return self
