"""Synthetic predictions with a known truth. A user's rows are correlated."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.special import expit, logit

from clicktide.pipeline.evaluation.measure import measure, model_rows
from clicktide.pipeline.evaluation.rows import Predictions
from clicktide.pipeline.evaluation.view import Evaluation, Slice
from clicktide.schemas.base import DAY
from clicktide.schemas.predictions import RANKER_PREDICTIONS, RETRIEVER_PREDICTIONS

START = 1_700_006_400
REQUEST = 5


def _shared(random, size, categories):
    requests = -(-size // REQUEST)
    user = np.repeat(random.integers(max(size // 20, 1), size=requests), REQUEST)[:size]
    item = (random.random(size) ** 2 * max(3 * categories, 200)).astype(int)
    columns = {
        "user_id": np.char.add("shopper-", user.astype(str)),
        "item_id": np.char.add("item-", item.astype(str)),
        "timestamp": START + np.repeat(random.integers(DAY, size=requests), REQUEST)[:size],
        "category": np.char.add("category ", (item % categories).astype(str)),
        "cold_user": user % 7 == 0,
        "cold_item": item % 11 == 0,
    }
    return user, item, columns


def ranker_columns(seed, size=5000, rate=0.05, categories=12, noise=0.4, live_noise=0.4, shift=1.0):
    """`shift` multiplies the real click rate, unknown to the models."""
    random = np.random.default_rng(seed)
    user, item, columns = _shared(random, size, categories)
    known, hidden = random.normal(size=(2, size))[:, user]
    changed = START + (item * 7919) % (10 * DAY) - 9 * DAY + item * DAY // 7 % DAY
    change = np.where(columns["timestamp"] >= changed, (item % 9 - 5) * 0.08, 0)
    signal = logit(rate) - 0.45 + 0.5 * known + 0.6 * random.normal(size=size) - change

    def model(noise):
        return expit(signal + noise * random.normal(size=size))

    return columns | {
        "request_id": np.char.add("request-", (np.arange(size) // REQUEST).astype(str)),
        "label": (random.random(size) < shift * expit(signal + 0.4 * hidden)).astype(np.int8),
        "weight": np.ones(size),
        "states": 1 + item % 8,
        "discount": np.maximum(-change, 0),
        "price_change": change,
        "seconds_at_price": np.abs(columns["timestamp"] - changed),
        "candidate": model(noise),
        "candidate_rank": model(noise + 0.1),
        "live": model(live_noise),
        "popularity": np.round(signal + 2 * random.normal(size=size)),
        "baseline_score": signal + random.normal(size=size),
    }


def retriever_columns(seed, size=3000, categories=12, skill=4.0, live_skill=4.0, catalogue=500):
    """A skill of 1 is chance."""
    random = np.random.default_rng(seed)
    _, _, columns = _shared(random, size, categories)
    ease = random.random(size)
    for scorer, power in {"candidate": skill, "live": live_skill, "popularity": 2.0}.items():
        place = np.where(random.random(size) < 0.7, ease, random.random(size)) ** power
        columns[scorer] = (1 + place * catalogue).astype(int) * (np.arange(size) % 50 > 0)
        columns[f"{scorer}_catalogue"] = np.full(size, catalogue)
        shown = 20 if scorer == "popularity" else catalogue // 2
        columns[f"{scorer}_top"] = list(random.integers(shown, size=(size, 10)))
    return columns


def write(columns, path):
    schema = RANKER_PREDICTIONS if "label" in columns else RETRIEVER_PREDICTIONS
    types = {field.name: field.type for field in schema}
    arrays = {
        name: pa.array(values).cast(types.get(name, pa.string()), safe=False)
        for name, values in columns.items()
    }
    pq.write_table(pa.table(arrays), path)
    return path


def overall(columns, folder, seed=0):
    """An evaluation of all rows, without the trip through Beam."""
    model = "caen" if "label" in columns else "dmfp"
    rows = model_rows(model, Predictions(write(columns, folder / "overall.parquet")), seed)
    return Evaluation(model=model, overall=Slice.of(measure(model, rows, overall=True)))
