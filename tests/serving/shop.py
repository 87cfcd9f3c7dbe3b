"""A small synthetic shop with own columns of every scope and type. Its last day is held back."""

import shutil

import numpy as np
import pandas as pd
import yaml

from clicktide.features.simulator import Shop, simulate
from clicktide.pipeline.runner import refresh, run
from clicktide.schemas.config import load_config

SHOP = Shop(
    users=400,
    items=200,
    categories=8,
    days=7,
    impressions_per_day=8_000,
    new_users=0.04,
    new_items=0.04,
    price_change_rate=0.2,
    promotion_every=4,
    taste_share=0.5,
)
BOUNDARY = SHOP.midnight(SHOP.days - 1)
"""The time of the pushed snapshot."""
NOON = BOUNDARY + 12 * 3600
UNAVAILABLE = ["i3", "i4"]
HISTORY = 30
COLUMNS = {
    "device": {"scope": "request", "type": "categorical"},
    "battery": {"scope": "request", "type": "numeric"},
    "badge": {"scope": "candidate", "type": "categorical", "missing": "fill", "fill": "plain"},
    "distance": {"scope": "candidate", "type": "numeric"},
    "brand": {"scope": "item", "type": "categorical"},
    "rating": {"scope": "item", "type": "numeric"},
    "age_group": {"scope": "user", "type": "categorical"},
    "coupons": {"scope": "user", "type": "numeric"},
}
SETTINGS = {
    "features": {"history": HISTORY, "core_attributes": ["price", "promotion"], "columns": COLUMNS},
    "caen": {"width": 16, "mlp": [32, 16], "training": {"batch_size": 256, "max_epochs": 3}},
    "dmfp": {
        "width": 16,
        "hops": 2,
        "exclude_seen": True,
        "training": {"batch_size": 128, "max_epochs": 4, "negatives": 128},
    },
    "workers": 1,
}


def write_logs(folder):
    config = simulate(SHOP, folder)
    random = np.random.default_rng(0)

    def some(values):
        return pd.Series(values).mask(random.random(len(values)) < 0.1)

    for path in sorted(folder.glob("impressions/*.parquet")):
        rows = pd.read_parquet(path)
        requests, distinct = pd.factorize(rows.request_id)
        rows["device"] = some(random.choice(["app", "web"], len(distinct))).to_numpy()[requests]
        rows["battery"] = some(random.random(len(distinct))).to_numpy()[requests]
        rows["badge"] = some(random.choice(["new", "top"], len(rows)))
        rows["distance"] = some(random.normal(0, 20, len(rows)))
        rows.to_parquet(path)
    items = pd.read_parquet(folder / "items.parquet")
    items["brand"] = some(random.choice(["acme", "bolt", "cask"], len(items)))
    items["rating"] = some(random.uniform(1, 5, len(items)))
    items["available"] = True
    gone = items[items.item_id.isin(UNAVAILABLE)].assign(available=False, valid_from=BOUNDARY - 60)
    pd.concat([items, gone]).to_parquet(folder / "items.parquet", index=False)
    return configure(config, **SETTINGS)


def configure(config, **sections):
    config.write_text(yaml.safe_dump(yaml.safe_load(config.read_text()) | sections))
    return config


def train(folder):
    result = run(write_logs(folder), until=BOUNDARY)
    assert result.exit_code == 0, result.summary


def refresh_without_histories(trained, folder):
    shutil.copytree(trained, folder, symlinks=True, dirs_exist_ok=True)
    config = configure(folder / "clicktide.yaml", serving={"histories": False})
    result = refresh(config, until=BOUNDARY)
    assert result.exit_code == 0, result.summary


def config_in(folder):
    return load_config(folder / "clicktide.yaml")
