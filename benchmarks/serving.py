"""One user x 500 candidates: our `rank` and `rank_live` beside DeepCTR's DIN with the same MLP.

usage: python -m benchmarks.serving WORK_DIR [--small-only]

All are SavedModels in v1 sessions, as TF Serving runs them, and take turns within one process.
The shops are synthetic and the weights untrained, which changes no cost.
"""

import argparse
import datetime
import shutil
import time
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from benchmarks.peers import deepctr_din, din_rows
from clicktide.features.events import Events
from clicktide.features.indexing import build_index
from clicktide.features.reading import read_logs
from clicktide.features.simulator import Shop, simulate
from clicktide.features.snapshot import write_snapshot
from clicktide.models.serving.export import export
from clicktide.models.serving.session import SessionModel
from clicktide.models.serving.tables import encode_snapshot
from clicktide.models.weights import new_model, vocabulary_of
from clicktide.schemas.config import load_config
from clicktide.schemas.models import Ranker
from clicktide.schemas.stored import Blueprint, Card

CANDIDATES = 500
ROUNDS, CALLS = 20, 50
MLPS = {"default": Ranker().mlp, "paper": (1024, 512, 128)}
SHOPS = {
    "small": Shop(users=20_000, items=5_000, days=20, impressions_per_day=100_000),
    "large": Shop(users=1_000_000, items=1_000_000, days=20, impressions_per_day=500_000),
}


def snapshot_of(shop, folder):
    config = load_config(simulate(shop, folder / "shop"))
    logs = read_logs(config, folder / "clean")
    events = Events(folder=logs.folder, timezone=config.timezone, tables=list(logs.rows))
    end = int(events.calendar.start(max(events.rows_by_day("impressions")) + 1))
    shutil.rmtree(folder / "index", ignore_errors=True)
    index = build_index(events, config.features, range(end, end), folder / "index")
    return index, write_snapshot(index, end, folder / "snapshot")


def export_ours(index, snapshot, mlp, folder):
    ids = {"user": index.user_ids, "item": index.item_ids, "category": index.categories}
    vocabularies = {
        name: vocabulary_of(values[1:].to_numpy(zero_copy_only=False), np.ones(len(values) - 1))
        for name, values in ids.items()
    }
    blueprint = Blueprint(name="caen", features=index.features, caen=Ranker(mlp=mlp))
    model, today = new_model(blueprint, vocabularies), datetime.date.today()
    card = Card(blueprint=blueprint, weights_id="", trained_through=today, evaluated_through=today)
    shutil.rmtree(folder, ignore_errors=True)
    export(model, encode_snapshot(model, snapshot, histories=True), card, folder)


def our_requests(random, index, snapshot):
    """Users drawn by activity, items uniformly. Live: a tenth of the prices, and 5 events."""
    active = pq.read_table(index.info.events.folder / "impressions.parquet", columns=["user_id"])
    users = active["user_id"].drop_null()
    for _ in range(CALLS * ROUNDS):
        items = index.item_ids.take(random.integers(1, len(index.item_ids), CANDIDATES + 5))
        items = np.array([[item.encode() for item in items.to_pylist()]], object)
        yield {
            "user_id": np.array([users[random.integers(len(users))].as_py()], object),
            "timestamp": np.array([snapshot.time + 3600]),
            "item_ids": items[:, 5:],
            "prices": np.where(random.random((1, CANDIDATES)) < 0.1, 9.99, -1).astype(np.float32),
            "recent_item_ids": items[:, :5],
            "recent_timestamps": snapshot.time + np.arange(5)[None],
            "recent_length": np.array([5], np.int32),
        }


def export_din(sizes, mlp, folder):
    import tensorflow as tf

    din = deepctr_din(*sizes, mlp)
    specs = {t.name: tf.TensorSpec(t.shape, t.dtype, t.name) for t in din.inputs}
    score = tf.function(lambda **rows: {"scores": din(rows, training=False)})
    module = tf.Module()
    module.weights = list(din.variables)
    tf.saved_model.save(module, str(folder), {"rank": score.get_concrete_function(**specs)})


def din_requests(random, sizes):
    for _ in range(CALLS * ROUNDS):
        rows = din_rows(random, CANDIDATES, *sizes)
        shared = ("user", "hist_item", "hist_category")
        yield rows | {name: np.repeat(rows[name][:1], CANDIDATES, 0) for name in shared}


def take_turns(contenders):
    """Milliseconds for each call, by contender."""
    times = {name: [] for name in contenders}
    for turn in range(-1, ROUNDS):
        for name, (model, signature, requests) in contenders.items():
            for request in requests[turn * CALLS :][:CALLS]:
                start = time.perf_counter()
                model.predict(signature, request)
                if turn >= 0:
                    times[name].append(1000 * (time.perf_counter() - start))
    return times


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--small-only", action="store_true")
    arguments = parser.parse_args()
    random, contenders = np.random.default_rng(0), {}
    for size in ["small"] if arguments.small_only else SHOPS:
        folder = arguments.work / size
        index, snapshot = snapshot_of(SHOPS[size], folder)
        sizes = len(index.user_ids), len(index.item_ids), len(index.categories)
        requests = list(our_requests(random, index, snapshot))
        for label, mlp in MLPS.items():
            export_ours(index, snapshot, mlp, ours := folder / f"caen-{label}")
            graph = (ours / "saved_model.pb").stat().st_size
            variables = sum(file.stat().st_size for file in (ours / "variables").iterdir())
            print(
                f"{size}, {label} MLP: {sizes[0] - 1:,} users, {sizes[1] - 1:,} items, "
                f"saved_model.pb {graph / 1e6:.2f} MB, variables {variables / 1e6:,.0f} MB"
            )
            export_din(sizes, mlp, theirs := folder / f"din-{label}")
            din, model = SessionModel(theirs), SessionModel(ours)
            contenders[size, label, "DIN"] = din, "rank", list(din_requests(random, sizes))
            for signature in ("rank", "rank_live"):
                contenders[size, label, signature] = model, signature, requests

    times = take_turns(contenders)
    print("| Shop | MLP | Model | p50 ms | p99 ms | Candidates/s | x DIN |\n" + "|---" * 7 + "|")
    for (size, label, name), calls in times.items():
        p50, p99 = np.percentile(calls, [50, 99])
        rate, ratio = (
            1000 * CANDIDATES / np.mean(calls),
            np.mean(times[size, label, "DIN"]) / np.mean(calls),
        )
        print(f"| {size} | {label} | {name} | {p50:.2f} | {p99:.2f} | {rate:,.0f} | {ratio:.2f} |")


if __name__ == "__main__":
    main()
