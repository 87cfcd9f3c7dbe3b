"""Who competes in each part, and at which sizes."""

import subprocess
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import yaml

from benchmarks.measure import Result, clicktide
from benchmarks.speed import shops
from benchmarks.speed.trial import Trial
from clicktide.features.simulator.logs import CONFIG

PAPER_MLP = {"mlp": (1024, 512, 128)}
DIN = {"user_encoder": "din", "item_encoder": "none", "counters": False, "affinity": False}
ONE_EPOCH = {"training": {"max_epochs": 1}}
TIMED_SECONDS = 15
REFUSED = 3


@dataclass(frozen=True)
class Part:
    unit: str
    sizes: Sequence[int]
    tiny_sizes: Sequence[int]
    contenders: Mapping[str, Callable[[Trial], Result]]
    pairs: Sequence[tuple[str, str]]
    """The ratios to print: of rates for training, else of times."""
    growth: str | None = None
    """A contender to compare with itself across sizes. The others skip the largest size."""

    def entrants(self, size: int, wanted: Sequence[str] | None) -> list[str]:
        if wanted:
            return [name for name in self.contenders if name in wanted]
        if self.growth and size in (self.sizes[-1], self.tiny_sizes[-1]):
            return [self.growth]
        return list(self.contenders)


def _train(function: str, trial: Trial, **arguments: object) -> Result:
    folder = shops.training_records(trial)
    seconds = 1 if trial.tiny else TIMED_SECONDS
    return trial.call(f"training.{function}", folder=folder, seconds=seconds, **arguments)


def _from_logs(function: str, trial: Trial) -> Result:
    logs = shops.shop_logs(trial)
    return trial.call(function, logs=logs, folder=trial.scratch) | {"rows": shops.impressions(logs)}


def _run(trial: Trial, hot_item: bool = False, **settings: object) -> Result:
    """A cold `clicktide run`. A run that a gate cut short is no measurement."""
    logs, path = shops.shop_logs(trial, hot_item), trial.scratch / CONFIG
    data = yaml.safe_load((logs / CONFIG).read_text())["data"]
    config = {"data": {table: str(logs / name) for table, name in data.items()}, "output": "output"}
    path.write_text(yaml.safe_dump(config | settings))
    result = clicktide("run", path, log=trial.log)
    models = result["models"]
    evaluated = models and all(model["metrics"] for model in models.values())
    if result["exit_code"] not in (0, REFUSED) or not evaluated:
        raise subprocess.CalledProcessError(result["exit_code"], "clicktide run")
    facts = {
        "caen auc": round(models["caen"]["metrics"]["auc"], 4),
        **{f"{n} examples/s": round(m["train_examples_per_second"]) for n, m in models.items()},
        "models refused": sum(not model["pushed"] for model in models.values()),
    }
    kept = {key: result[key] for key in ("wall", "cpu", "peak_gb", "seconds")}
    return kept | {"rows": result["rows"]["impressions"]["used"], "facts": facts}


PARTS = {
    "training": Part(
        unit="ids",
        sizes=(70_000, 2_000_000),
        tiny_sizes=(1_400,),
        contenders={
            "deepctr": partial(_train, "deepctr"),
            "deepctr-in-memory": partial(_train, "deepctr", in_memory=True),
            "deepctr-without-l2": partial(_train, "deepctr", l2_reg_embedding=0),
            "din": partial(_train, "ours", name="caen", settings=DIN | PAPER_MLP),
            "plain-caen": partial(_train, "plain_caen"),
            "caen-paper": partial(_train, "ours", name="caen", settings={"preset": "paper"}),
            "caen-full": partial(_train, "ours", name="caen", settings=PAPER_MLP),
            "caen-default": partial(_train, "ours", name="caen", settings={}),
            "plain-dmfp": partial(_train, "plain_dmfp"),
            "dmfp": partial(_train, "ours", name="dmfp", settings={}),
        },
        pairs=[
            *(("din", peer) for peer in ("deepctr", "deepctr-in-memory", "deepctr-without-l2")),
            *(
                (f"caen-{kind}", other)
                for other in ("plain-caen", "deepctr")
                for kind in ("paper", "full", "default")
            ),
            ("dmfp", "plain-dmfp"),
        ],
    ),
    "examples": Part(
        unit="impressions",
        sizes=(100_000, 1_000_000),
        tiny_sizes=(10_000,),
        contenders={
            "row-wise": partial(_from_logs, "plain_beam.write"),
            "clicktide": partial(_from_logs, "records.examples_stage"),
        },
        pairs=[("row-wise", "clicktide")],
    ),
    "run": Part(
        unit="impressions",
        sizes=(100_000, 1_000_000),
        tiny_sizes=(10_000,),
        contenders={
            "stock-tfx": partial(_from_logs, "stock_tfx.run"),
            "clicktide": partial(_run, models=["caen"], caen=PAPER_MLP | ONE_EPOCH),
            "clicktide-default": _run,
        },
        pairs=[("stock-tfx", "clicktide"), ("stock-tfx", "clicktide-default")],
    ),
    "scale": Part(
        unit="impressions",
        sizes=(2_000_000, 20_000_000),
        tiny_sizes=(10_000, 20_000),
        contenders={
            "clicktide": partial(_run, caen=ONE_EPOCH, dmfp=ONE_EPOCH),
            "hot-item": partial(_run, hot_item=True, caen=ONE_EPOCH, dmfp=ONE_EPOCH),
        },
        pairs=[("hot-item", "clicktide")],
        growth="clicktide",
    ),
}
