"""Who competes in each part, and at which sizes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from benchmarks.measure import Result
from benchmarks.speed import shops
from benchmarks.speed.trial import Trial

PAPER_MLP = {"mlp": (1024, 512, 128)}
DIN = {"user_encoder": "din", "item_encoder": "none", "counters": False, "affinity": False}
TIMED_SECONDS = 10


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
}
