"""The comparisons of docs/accuracy.md. Each is one `clicktide compare`, which this prints and runs.

usage: python -m benchmarks.papers DATA_DIR NAME...

DATA_DIR holds a folder of logs for each data set that the names need: `tafeng`, and `beauty`,
`clothing` and `ml-100k` with an interactions.parquet each. The synthetic shops are written there.
"""

import shlex
import subprocess
import sys
from pathlib import Path

import yaml

from clicktide.features.simulator import AUDIENCE_SHOP, Shop, simulate

USER_ENCODERS = ["svdpp", "youtubenet", "pnn", "gru4rec", "caser", "atrank", "dien"]
BARE = "counters=false,affinity=false"
CAEN_TABLES = [
    "ub_grua,item_encoder=none",
    *(f"{name},item_encoder=none" for name in USER_ENCODERS),
    *["topo_lstm", "dib", "ib_grua", "tien", "caen", "caen_ns", "caen_nh", "caen_nf"],
    *(f"{name},caen" for name in USER_ENCODERS[3:]),
    *(f"caen,features.states={states}" for states in (1, 3, 5)),
    *(f"{BARE},item_encoder={name}" for name in ("none", "caen")),
]
DMFP_TABLES = ["dmfp", "dmfp_l", "dmfp_s", "cnn_pooling", "atrank", "caser", "shan"]
LEAVE_ONE_OUT = ["--model", "dmfp", "--protocol", "leave-one-out"]
SHOPS = {"simulator": Shop(days=10), "audience": AUDIENCE_SHOP}


def ranker(epochs, **settings):
    return {
        "caen": {"training": {"max_epochs": epochs}},
        "features": {"item_users": 30},
        **settings,
    }


def retriever(history=200, width=128, temperature=0.1, **training):
    dmfp = {"exclude_seen": True, "counters": False, "history": 20}
    dmfp |= {"width": width, "temperature": temperature, "training": training}
    return {"dmfp": dmfp, "features": {"history": history}}


FOR_CLOTHING = retriever(
    width=256, temperature=0.125, embedding_learning_rate=0.2, attention_penalty=0, max_epochs=6
)


# name: (data set, settings, arguments)
RUNS = {
    "caen-tafeng": ("tafeng", ranker(1, split={"train": "5d"}), CAEN_TABLES),
    "caen-simulator": ("simulator", ranker(1), CAEN_TABLES),
    "caen-audience": ("audience", {}, ["item_encoder=none", "caen"]),
    "best-beauty": ("beauty", retriever(dropout=0.3), ["dmfp", *LEAVE_ONE_OUT]),
    "best-clothing": ("clothing", FOR_CLOTHING, ["dmfp", *LEAVE_ONE_OUT]),
    "dmfp-clothing": ("clothing", retriever(width=64, max_epochs=2), DMFP_TABLES + LEAVE_ONE_OUT),
    "dmfp-ml-100k": ("ml-100k", retriever(400, 64, max_epochs=2), DMFP_TABLES + LEAVE_ONE_OUT),
    "decay-beauty": (
        "beauty",
        retriever(width=64, max_epochs=2),
        ["atrank", "atrank_t", *LEAVE_ONE_OUT],
    ),
}


def main(data, names):
    for name in names:
        dataset, settings, arguments = RUNS[name]
        folder = data / dataset
        if dataset in SHOPS:
            base = yaml.safe_load(simulate(SHOPS[dataset], folder).read_text())
        else:
            base = {"data": {p.stem: p.name for p in folder.glob("*.parquet")}, "output": "output"}
        (config := folder / f"{name}.yaml").write_text(yaml.safe_dump(base | settings))
        command = ["compare", str(config), *arguments, "--seeds", "1"]
        print(f"\n{name}: clicktide {shlex.join(command)}\n", flush=True)
        subprocess.run([Path(sys.executable).with_name("clicktide"), *command], check=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
