"""Writes a simulated shop's logs."""

from pathlib import Path

import pyarrow.parquet as pq

from clicktide.features.simulator.population import Items, Users
from clicktide.features.simulator.pricing import PRICE_LOG, daily_prices
from clicktide.features.simulator.shop import Shop
from clicktide.features.simulator.traffic import IMPRESSION_LOG, Traffic
from clicktide.schemas.errors import InputError

NOTE = "SYNTHETIC.txt"
CONFIG = "clicktide.yaml"
_WRITTEN = [CONFIG, "impressions", "prices.parquet", "items.parquet", "users.parquet", "truth"]
_CONFIG_TEXT = """\
# A synthetic shop, written by clicktide's simulator.
data:
  impressions: impressions/*.parquet
  prices: prices.parquet
  items: items.parquet
  users: users.parquet
output: output
"""


def simulate(shop: Shop, folder: Path) -> Path:
    """Write synthetic logs and a config into a folder, and return the config's path.

    An earlier simulation there is replaced, apart from its config. More `days` add rows and change
    none of the earlier ones.
    """
    _prepare(folder)
    (folder / NOTE).write_text(
        "This data is synthetic. No row describes a real person, item or shop.\n"
        "truth/ holds hidden causes for checking a model, and is not an input.\n\n"
        f"{shop}\n"
    )
    users, items = Users(shop), Items(shop)
    pq.write_table(items.table(), folder / "items.parquet")
    pq.write_table(users.table(), folder / "users.parquet")
    pq.write_table(users.truth(), folder / "truth/users.parquet")
    with pq.ParquetWriter(folder / "prices.parquet", PRICE_LOG) as price_log:
        for day, prices in enumerate(daily_prices(shop, items)):
            price_log.write_table(prices.log(items, shop.midnight(day)))
            path = folder / "impressions" / f"{shop.date(day)}.parquet"
            with pq.ParquetWriter(path, IMPRESSION_LOG) as impression_log:
                for batch in Traffic(shop, users, items, day, prices).batches():
                    impression_log.write_table(batch)
    config = folder / CONFIG
    if not config.exists():
        config.write_text(_CONFIG_TEXT)
    return config


def _prepare(folder: Path) -> None:
    taken = [name for name in _WRITTEN if (folder / name).exists()]
    if taken and not (folder / NOTE).exists():
        raise InputError(f"{folder / taken[0]} is not the simulator's own. Name another folder")
    try:
        for name in ("impressions", "truth"):
            (folder / name).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}") from None
    for old_day in folder.glob("impressions/????-??-??.parquet"):
        old_day.unlink()
