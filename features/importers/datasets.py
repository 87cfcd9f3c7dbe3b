"""Writes a data set's tables, and a config that suits them."""

import itertools
from pathlib import Path
from typing import Literal

import yaml

from clicktide.features.importers.ratings import amazon, movielens
from clicktide.features.importers.shops import online_retail, tafeng
from clicktide.features.reading.engine import Engine, blaming, literal, open_engine, read_parquet
from clicktide.schemas.errors import InputError

DatasetName = Literal["tafeng", "online-retail", "movielens", "amazon"]

_IMPORTERS = {
    "tafeng": tafeng,
    "online-retail": online_retail,
    "movielens": movielens,
    "amazon": amazon,
}
_TIMEZONES = {"online-retail": "Europe/London"}
_EVAL_SHARE, _EVAL_ROWS = 0.1, 30_000
"""The evaluation days hold this share of the rows, or this many if that is fewer."""


def import_dataset(name: DatasetName, source: Path, folder: Path) -> Path:
    """Write Parquet tables and `clicktide.yaml` into `folder`. Returns the config's path."""
    if name not in _IMPORTERS:
        raise InputError(f"expected one of {', '.join(_IMPORTERS)}, got {name!r}")
    if not source.exists():
        raise InputError(f"{source} does not exist")
    config_path = folder / "clicktide.yaml"
    if config_path.exists():
        raise InputError(f"{config_path} exists. Remove it, or import into another folder")
    folder.mkdir(parents=True, exist_ok=True)
    timezone = _TIMEZONES.get(name, "UTC")
    with open_engine(folder, timezone) as engine, blaming(f"{source}, read as {name}"):
        written = {}
        for table, query in _IMPORTERS[name](engine, source.absolute()).items():
            written[table] = engine.new_folder() / f"{table}.parquet"
            engine.run(f"COPY ({query}) TO {literal(written[table])} (FORMAT parquet)")
        split = _split(engine, written["interactions"], source)
        for path in written.values():
            if (folder / path.name).exists():
                raise InputError(f"{folder / path.name} exists. Import into another folder")
        for path in written.values():
            path.rename(folder / path.name)
    config = {
        "data": {table: path.name for table, path in written.items()},
        "output": "runs",
        "timezone": timezone,
        "split": split,
    }
    config_path.write_text(
        f"# {name} has no impressions, so the ranker's negatives are sampled.\n"
        + yaml.safe_dump(config, sort_keys=False)
    )
    return config_path


def _split(engine: Engine, interactions: Path, source: Path) -> dict[str, str]:
    """Hold out the fewest last days that have enough rows, and train on all the rest."""
    counts = engine.run(f"""
        SELECT timestamp::DATE AS day, count(*) FROM {read_parquet(interactions)}
        WHERE day IS NOT NULL GROUP BY day ORDER BY day DESC""")
    if len(counts) < 2:
        raise InputError(f"{source} has events of {len(counts)} days, and a run needs two")
    days, rows = zip(*counts, strict=True)
    enough = min(_EVAL_SHARE * sum(rows), _EVAL_ROWS)
    held = next(n for n, total in enumerate(itertools.accumulate(rows)) if total >= enough)
    first_held = days[min(held, len(days) - 2)]
    return {
        "eval": f"{(days[0] - first_held).days + 1}d",
        "train": f"{(first_held - days[-1]).days}d",
    }
