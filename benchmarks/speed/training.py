"""The contenders of the training part. Each reads the same files and has the same vocabularies.

Tracing and the first steps are not timed. Reading, parsing and looking up ids are.
"""

import itertools
import math
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import tensorflow as tf
import tf_keras as keras

from benchmarks.measure import Result
from benchmarks.peers import HISTORY, deepctr_din
from benchmarks.speed import plain_caen as caen
from benchmarks.speed import plain_dmfp as dmfp
from benchmarks.speed.plain_inputs import (
    BATCH,
    RESERVED_ROWS,
    VOCABULARIES,
    Batch,
    Reader,
    batches,
    event_columns,
    last_events,
    padded,
)
from benchmarks.speed.records import ID_COUNTS, SHARDS
from clicktide.models.devices import share_few_cores
from clicktide.models.feeding import Period
from clicktide.models.training import Trainer
from clicktide.models.weights import new_model, read_vocabularies
from clicktide.schemas.features import Features
from clicktide.schemas.models import ModelName
from clicktide.schemas.stored import Blueprint

WARM_UP_STEPS = 5
BATCHES_IN_MEMORY = 50
NOMINAL_ROWS = 10_000_000
"""What the Trainer is told that the logs hold. It gives small logs smaller batches."""


def ours(folder: str, seconds: float, name: ModelName, settings: dict[str, Any]) -> Result:
    """A pass's start, which the others' warm-up steps hold, is taken off as a one-file pass."""
    share_few_cores()
    blueprint = Blueprint(name=name, features=Features(), **{name: settings})
    model = new_model(blueprint, read_vocabularies(Path(folder, ID_COUNTS), min_count=1))
    trainer = Trainer(model, NOMINAL_ROWS, seed=0)
    if trainer.batch_size != BATCH:
        raise ValueError(f"the batch size must be {BATCH}, got {trainer.batch_size}")
    shards = _shards(folder, name)

    def period(count: int) -> Period:
        files, rows = zip(*itertools.islice(itertools.cycle(shards.items()), count), strict=True)
        return Period(list(map(Path, files)), sum(rows))

    def timed_pass(rows: Period) -> float:
        before = trainer.seconds
        trainer.fit_warm(rows)
        return trainer.seconds - before

    trainer.fit_cold(period(2), None)
    short = timed_pass(period(1))
    timed = period(1 + math.ceil(seconds / short))
    taken = timed_pass(timed) - min(short, timed_pass(period(1)))
    tables = [layer.table for layer in model.embeddings().values()]
    return _result(timed.rows - period(1).rows, taken, tables)


def deepctr(folder: str, seconds: float, in_memory: bool = False, **options: float) -> Result:
    """With `in_memory`, batches are parsed and looked up before the clock starts."""
    columns = [
        "user_id",
        "item_id",
        "category",
        "clicked",
        *event_columns("item_ids", "categories"),
    ]
    read, sizes = _reader(folder, columns, VOCABULARIES)

    def prepare(records: tf.Tensor) -> Batch:
        rows = read(records)
        inputs = {name: rows[names[0]][:, None] for name, names in VOCABULARIES.items()}
        for name, column in (("hist_item", "item_ids"), ("hist_category", "categories")):
            inputs[name] = padded(last_events(rows, column, HISTORY), HISTORY)
        return {name: tf.cast(ids, tf.int32) for name, ids in inputs.items()}, rows["clicked"]

    data = batches(list(_shards(folder, "caen")), prepare)
    if in_memory:
        data = data.take(BATCHES_IN_MEMORY).cache()
        list(data)
        data = data.repeat()
    model = deepctr_din(sizes["user"], sizes["item"], sizes["category"], caen.PAPER.mlp, **options)
    model.compile("adam", "binary_crossentropy")
    return _fit(model, data, seconds, lists=["hist_item"])


def plain_caen(folder: str, seconds: float) -> Result:
    read, sizes = _reader(folder, [*caen.COLUMNS, "clicked"], VOCABULARIES)

    def prepare(records: tf.Tensor) -> Batch:
        rows = read(records)
        return caen.pad(rows), rows["clicked"]

    data = batches(list(_shards(folder, "caen")), prepare)
    return _fit(caen.PlainCAEN(sizes), data, seconds, lists=["item_ids", "state_users"])


def plain_dmfp(folder: str, seconds: float) -> Result:
    read, sizes = _reader(folder, dmfp.COLUMNS, ["item"])

    def prepare(records: tf.Tensor) -> Batch:
        return dmfp.pad(read(records)), tf.range(tf.size(records))

    data = batches(list(_shards(folder, "dmfp")), prepare)
    return _fit(dmfp.PlainDMFP(sizes["item"]), data, seconds, lists=["items"])


class _Stopwatch(keras.callbacks.Callback):
    """Starts after the warm-up steps, and ends the training when the time is up."""

    def __init__(self, seconds: float) -> None:
        super().__init__()
        self.limit, self.start, self.seconds, self.steps = seconds, math.inf, 0.0, 0

    def on_train_batch_end(self, batch: int, logs: object = None) -> None:
        self.steps = batch + 1 - WARM_UP_STEPS
        if self.steps == 0:
            self.start = time.perf_counter()
        self.seconds = time.perf_counter() - self.start
        self.model.stop_training = self.seconds >= self.limit


def _fit(model: keras.Model, data: tf.data.Dataset, seconds: float, lists: list[str]) -> Result:
    """`lists` are padded inputs. How full they are decides what skipping the padding can gain."""
    watch = _Stopwatch(seconds)
    history = model.fit(data, steps_per_epoch=10**9, callbacks=[watch], verbose=0).history
    if not np.isfinite(history["loss"]).all():
        raise ArithmeticError(f"the loss must be finite, got {history['loss']}")
    tables = [weight for weight in model.weights if weight.name.endswith("embeddings:0")]
    result = _result(watch.steps * BATCH, watch.seconds, tables)
    inputs, _ = next(iter(data))
    for name in lists:
        result["facts"][f"{name} filled %"] = round(100 * np.mean(inputs[name] > 0), 1)
    return result


def _result(rows: int, seconds: float, tables: list[tf.Variable]) -> Result:
    facts = {"embedding rows": sum(table.shape[0] for table in tables)}
    return {"rate": rows / seconds, "rows": rows, "seconds": {"timed": seconds}, "facts": facts}


def _shards(folder: str, model: ModelName) -> dict[str, int]:
    """Each file's number of rows."""
    table = pd.read_parquet(Path(folder, SHARDS), filters=[("model", "==", model)])
    return {str(Path(folder, shard.file)): shard.rows for shard in table.itertuples()}


def _reader(
    folder: str, columns: list[str], owners: Iterable[str]
) -> tuple[Reader, dict[str, int]]:
    """A reader, and the rows of each embedding table."""
    counts = pd.read_parquet(Path(folder, ID_COUNTS))
    ids = {owner: counts["id"][counts["vocabulary"] == owner].to_numpy() for owner in owners}
    return Reader(columns, ids), {owner: len(ids[owner]) + RESERVED_ROWS for owner in ids}
