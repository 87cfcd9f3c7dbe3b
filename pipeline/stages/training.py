"""Trains a candidate and exports it with the newest snapshot."""

from pathlib import Path

import numpy as np
import tensorflow as tf
import tf_keras as keras

from clicktide.features.calendar import to_date
from clicktide.features.days import Day
from clicktide.models.feeding import Period, read_records
from clicktide.models.inputs.parsing import parse
from clicktide.models.serving.checks import start_load_check
from clicktide.models.serving.export import export, read_arrays
from clicktide.models.serving.tables import encode_snapshot
from clicktide.models.training import Trainer
from clicktide.models.weights import new_model, on_one_device, read_vocabularies
from clicktide.pipeline import memory
from clicktide.pipeline.job import Job, load
from clicktide.pipeline.live import Version, require_live
from clicktide.pipeline.report.tensorboard import write_tensorboard
from clicktide.pipeline.stages.examples import ID_COUNTS, MANIFEST, Manifest, snapshot_for
from clicktide.pipeline.stages.reading import Plan
from clicktide.pipeline.workers import training_devices
from clicktide.schemas.errors import ClicktideError
from clicktide.schemas.examples import Field
from clicktide.schemas.stored import Card

SERVING = "Format-Serving"
OPTIMIZER = "optimizer.npz"
VALIDATION_SHARE = 0.1


def train(job: Job, plan: Plan, examples: Path, folder: Path) -> None:
    manifest = load(Manifest, examples / MANIFEST)
    blueprint, name = manifest.blueprint, manifest.blueprint.name
    with job.stage(f"train {name}") as result:
        with training_devices(job, examples) as strategy:
            trainer = fit(job, examples, strategy)
        model, weights_id = on_one_device(trainer.model), job.run_id
        if manifest.warm and not manifest.train:
            # A rollback must not stop at a version that only repeats these weights.
            weights_id = require_live(job.config, name).card.weights_id
        # The state has its own copy of the ids' keys: a deletion takes rows out of the weights.
        keys = {n: v for n, v in model.named_variables().items() if n.endswith("-keys")}
        np.savez(folder / OPTIMIZER, **{n: v.numpy() for n, v in (trainer.state | keys).items()})

        outcome = result.models[name]
        outcome.curve, outcome.train_examples = trainer.curve, period_of(manifest.train).rows
        outcome.train_examples_per_second = round(trainer.examples / (trainer.seconds or 1), 1)
        write_tensorboard(trainer.curve, job.report_folder / "tensorboard" / name)
        del trainer
        memory.release()

    with job.stage(f"export {name}"):
        snapshot, histories = (
            snapshot_for(job, plan, blueprint.features),
            job.config.serving.histories,
        )
        card = Card(
            blueprint=blueprint,
            weights_id=weights_id,
            trained_through=to_date(plan.eval_first - 1),
            evaluated_through=to_date(plan.eval_last),
            snapshot_time=snapshot.time,
            histories=histories,
        )
        export(model, encode_snapshot(model, snapshot, histories), card, folder / SERVING)
        start_load_check(folder / SERVING)


def fit(job: Job, examples: Path, strategy: tf.distribute.Strategy) -> Trainer:
    """Every worker does this in step."""
    manifest = load(Manifest, examples / MANIFEST)
    blueprint, everything = manifest.blueprint, period_of(manifest.train)
    keras.utils.set_random_seed(job.config.seed)
    vocabularies = read_vocabularies(examples / ID_COUNTS, blueprint.settings.training.min_count)
    with strategy.scope():
        model = new_model(blueprint, vocabularies)
    trainer = Trainer(model, everything.rows, job.config.seed)
    if not manifest.warm:
        trainer.fit_cold(*hold_out_latest(manifest.train))
        return trainer
    _resume(job, trainer, require_live(job.config, blueprint.name))
    if manifest.train:
        trainer.fit_warm(everything)
    return trainer


def _resume(job: Job, trainer: Trainer, live: Version) -> None:
    name = live.card.blueprint.name
    kept = job.places.optimizer(name, live.card.weights_id)
    with live.store.local(live.number) as version:
        weights = read_arrays(version, "weights")
    try:
        trainer.resume(weights, dict(np.load(kept)) if kept.exists() else None)
    except (KeyError, ValueError) as error:
        raise ClicktideError(
            f"The weights of {live.path} do not fit this clicktide's {name} ({error}). "
            f"Set {name}.training.warm_start to false for one run."
        ) from error


def period_of(days: list[Day]) -> Period:
    return Period([file for day in days for file in day.files], sum(day.rows for day in days))


def hold_out_latest(days: list[Day]) -> tuple[Period, Period | None]:
    """Split the training period in time: whole days, or the end of the only one."""
    whole = period_of(days)
    if len(days) == 1:
        late, fields = days[0].late, {"timestamp": Field("int64")}
        batches = read_records(whole.files).batch(8192)
        rows = sum(int((parse(b, fields)["timestamp"].numpy() < late).sum()) for b in batches)
        if rows in (0, whole.rows):
            return whole, None
        latest = Period(whole.files, whole.rows - rows, range(late, 2**33))
        return Period(whole.files, rows, range(late)), latest
    rows_from = np.cumsum([day.rows for day in days][::-1])[::-1]
    cut = 1 + int(np.abs(rows_from[1:] - VALIDATION_SHARE * whole.rows).argmin())
    return period_of(days[:cut]), period_of(days[cut:])
