"""The simulated input, written once for each size."""

import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks.speed.trial import Trial, size_label
from clicktide.features.simulator import Shop, simulate

DAYS = 8
"""Seven to train on and one to evaluate on, as in the CAEN paper."""
HOT_ITEM = "i0"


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
        lambda folder: trial.call("records.write", logs=logs, folder=folder),
    )


def shop_logs(trial: Trial, hot_item: bool = False) -> Path:
    """A folder of logs with about `trial.size` impressions. Users and items grow with them."""
    rows = trial.size
    shop = Shop(
        users=rows // 20,
        items=rows // 50,
        categories=_categories(rows // 50),
        days=DAYS,
        impressions_per_day=round(1.02 * rows / DAYS),
    )

    def write(folder: Path) -> None:
        simulate(shop, folder)
        for file in _impression_files(folder) if hot_item else ():
            pq.write_table(_half_on_one_item(pq.read_table(file)), file)

    return _once(trial.inputs / f"{'hot' if hot_item else 'shop'}-{size_label(rows)}", write)


def impressions(logs: Path) -> int:
    return sum(pq.read_metadata(file).num_rows for file in _impression_files(logs))


def _impression_files(logs: Path) -> list[Path]:
    return sorted(logs.glob("impressions/*.parquet"))


def _half_on_one_item(rows: pa.Table) -> pa.Table:
    """Those rows lose their shown price, so the item's listed one applies."""
    hot = np.random.default_rng(0).random(len(rows)) < 0.5
    for name, value in (("item_id", HOT_ITEM), ("price", None)):
        column = pc.if_else(hot, pa.scalar(value, rows[name].type), rows[name])
        rows = rows.set_column(rows.column_names.index(name), name, column)
    return rows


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
