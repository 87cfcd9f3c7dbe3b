"""The simulated input, written once for each size."""

import shutil
from collections.abc import Callable
from pathlib import Path

from benchmarks.speed.trial import Trial, size_label
from clicktide.features.simulator import Shop, simulate

CONFIG = "clicktide.yaml"


def training_records(trial: Trial) -> Path:
    """A folder of our examples for a shop of `trial.size` users and items.

    About a third of its impressions are clicked, so that two weeks fill the histories: empty ones
    would flatter the models that skip padding.
    """
    ids = trial.size
    shop = Shop(
        users=ids * 5 // 7,
        items=ids * 2 // 7,
        categories=_categories(ids * 2 // 7),
        impressions_per_day=min(3 * ids, 1_000_000),
        new_users=0,
        new_items=0,
        base_logit=-1.5,
    )
    logs = _once(trial.inputs / f"ids-{size_label(ids)}", lambda folder: simulate(shop, folder))
    return _once(
        trial.inputs / f"records-{size_label(ids)}",
        lambda folder: trial.call("records.write", config=logs / CONFIG, folder=folder),
    )


def _categories(items: int) -> int:
    return min(max(items // 100, 12), 200)


def _once(folder: Path, write: Callable[[Path], object]) -> Path:
    finished = folder / "finished"
    if not finished.exists():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        write(folder)
        finished.touch()
    return folder
