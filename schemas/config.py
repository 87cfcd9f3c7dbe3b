"""The config file."""

import datetime
import zoneinfo
from pathlib import Path
from typing import Any, get_args

import yaml
from pydantic import Field, PositiveInt, ValidationError, field_validator

from clicktide.schemas.base import DAY, HOUR, Duration, Section
from clicktide.schemas.data_gate import DataGate
from clicktide.schemas.errors import InputError
from clicktide.schemas.features import Features
from clicktide.schemas.model_gate import ModelGate
from clicktide.schemas.models import ModelName, Ranker, Retriever, VisitorEncoder
from clicktide.schemas.runner import Runner
from clicktide.schemas.sources import Data
from clicktide.schemas.stored import Blueprint
from clicktide.schemas.tables import RESERVED_COLUMNS

MAX_CONFIG_BYTES = 256 * 1024
ITEM_USERS = 30


class Split(Section):
    eval: Duration = DAY
    train: Duration = 90 * DAY
    """The rolling window before the evaluation days. Older days serve as history only."""
    history_only: Duration = 0
    """The log's first days, which have too little past to be trained on."""
    exclude: tuple[datetime.date, ...] = ()
    settle: Duration = HOUR

    @field_validator("eval", "train", "history_only")
    @classmethod
    def _whole_days(cls, value: int, info: Any) -> int:
        if value % DAY or (value == 0 and info.field_name != "history_only"):
            raise ValueError("must be whole days, such as 7d")
        return value


class Serving(Section):
    path: str | None = None
    """Where versions are pushed. The default is `<output>/serving`."""
    histories: bool = True


class Evaluation(Section):
    slices: tuple[str, ...] = ()
    """Categorical `features.columns`, or further columns of the impressions, to slice by."""

    @field_validator("slices")
    @classmethod
    def _own_columns(cls, value: tuple[str, ...]) -> tuple[str, ...]:
        for name in sorted(RESERVED_COLUMNS.intersection(value) - {"category"}):
            raise ValueError(f"{name} cannot be a slice. Name a column of your own")
        return value


class Retention(Section):
    versions: int = Field(3, ge=2)
    reports: PositiveInt = 14


class Config(Section):
    data: Data
    output: Path
    models: tuple[ModelName, ...] = Field(("caen", "dmfp"), min_length=1)
    timezone: str = "UTC"
    split: Split = Split()
    caen: Ranker = Ranker()
    dmfp: Retriever = Retriever()
    features: Features = Field(Features(), validate_default=True)
    evaluation: Evaluation = Evaluation()
    data_gate: DataGate = DataGate()
    model_gate: ModelGate = ModelGate()
    serving: Serving = Serving()
    retention: Retention = Retention()
    seed: int = Field(0, ge=0, lt=2**31)
    workers: PositiveInt | None = None
    """Processes that build examples. The default is one for each usable core."""
    beam: Runner | None = None
    """Where examples, TFMA and `score` run. The default is this machine."""

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, value: str) -> str:
        try:
            zoneinfo.ZoneInfo(value)
        except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
            raise ValueError(f"expected a zone such as Europe/Paris, got {value!r}") from None
        return value

    @field_validator("features")
    @classmethod
    def _feed_the_item_encoder(cls, value: Features, info: Any) -> Features:
        reads_them = info.data.get("caen", Ranker()).item_encoder in get_args(VisitorEncoder)
        if reads_them and not value.item_users:
            return value.model_copy(update={"item_users": ITEM_USERS})
        return value

    @field_validator("models")
    @classmethod
    def _each_once(cls, value: tuple[ModelName, ...]) -> tuple[ModelName, ...]:
        return tuple(sorted(set(value)))

    @property
    def serving_path(self) -> str:
        return self.serving.path or str(self.output / "serving")

    def blueprint(self, model: ModelName, ordered_ties: bool) -> Blueprint:
        section = {model: getattr(self, model)}
        return Blueprint(name=model, features=self.features, ordered_ties=ordered_ties, **section)

    def relative_to(self, folder: Path) -> "Config":
        """This config with its paths made absolute, as seen from a folder."""

        def resolve(path: str) -> str:
            return path if "://" in path else str(folder / Path(path).expanduser())

        sources = {
            name: source.model_copy(update={"path": resolve(source.path)})
            for name, source in self.data
            if hasattr(source, "path")
        }
        serving = {"path": self.serving.path and resolve(self.serving.path)}
        beam = self.beam and self.beam.model_copy(update={"shared": resolve(self.beam.shared)})
        return self.model_copy(
            update={
                "data": self.data.model_copy(update=sources),
                "output": folder / self.output.expanduser(),
                "serving": self.serving.model_copy(update=serving),
                "beam": beam,
            }
        )


ConfigLike = Config | Path | str


class _Loader(yaml.SafeLoader):
    """Refuses a key that is given twice, where YAML would silently keep the last."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(None, None, f"{key.value} is set twice", key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def load_config(source: ConfigLike) -> Config:
    """Read and check a config file. Its paths are relative to the file."""
    if isinstance(source, Config):
        return source.relative_to(Path.cwd())
    path = Path(source)
    try:
        if path.stat().st_size > MAX_CONFIG_BYTES:
            raise InputError(f"{path}: a config may hold {MAX_CONFIG_BYTES // 1024} KiB at most")
        content = yaml.load(path.read_bytes(), _Loader)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {error}") from None
    return validate_config(content, str(path)).relative_to(path.resolve().parent)


def validate_config(content: object, origin: str) -> Config:
    try:
        return Config.model_validate(content)
    except ValidationError as error:
        raise InputError("\n".join(f"{origin}: {_explain(e)}" for e in error.errors())) from None


def _explain(error: Any) -> str:
    key = ".".join(map(str, error["loc"])) or "the config"
    cause = "unknown key" if error["type"] == "extra_forbidden" else error["msg"]
    return f"{key}: {cause.removeprefix('Value error, ')}"
