"""Trains a candidate and exports it with the newest snapshot."""

from pathlib import Path

import numpy as np
import tf_keras as keras

from clicktide.features.calendar import to_date
from clicktide.features.days import Day
from clicktide.models.feeding import Period
from clicktide.models.serving.checks import start_load_check
from clicktide.models.serving.export import export, read_arrays
from clicktide.models.serving.tables import encode_snapshot
from clicktide.models.training import Trainer
from clicktide.models.weights import new_model, read_vocabularies
from clicktide.pipeline.job import Job, load
from clicktide.pipeline.live import require_live
from clicktide.pipeline.report.tensorboard import write_tensorboard
from clicktide.pipeline.stages.examples import ID_COUNTS, MANIFEST, Manifest, snapshot_for
from clicktide.pipeline.stages.reading import Plan
from clicktide.schemas.stored import Card

SERVING = "Format-Serving"
OPTIMIZER = "optimizer.npz"
VALIDATION_SHARE = 0.1


def train(job: Job, plan: Plan, examples: Path, folder: Path) -> None:
    manifest = load(Manifest, examples / MANIFEST)
    blueprint, name = manifest.blueprint, manifest.blueprint.name
    with job.stage(f"train {name}") as result:
        keras.utils.set_random_seed(job.config.seed)
        vocabularies = read_vocabularies(
            examples / ID_COUNTS, blueprint.settings.training.min_count
        )
        model = new_model(blueprint, vocabularies)
        everything = _period(manifest.train)
        trainer = Trainer(model, everything.rows, job.config.seed)
        if manifest.warm:
            live = require_live(job.config, name)
            kept = job.places.optimizer(name, live.card.weights_id)
            with live.store.local(live.number) as version:
                weights = read_arrays(version, "weights")
            trainer.resume(weights, dict(np.load(kept)) if kept.exists() else None)
            del weights
            if manifest.train:
                trainer.fit_warm(everything)
        else:
            trainer.fit_cold(*_hold_out_latest(manifest.train))
        np.savez(folder / OPTIMIZER, **{key: value.numpy() for key, value in trainer.state.items()})

        outcome = result.models[name]
        outcome.curve, outcome.train_examples = trainer.curve, everything.rows
        outcome.train_examples_per_second = round(trainer.examples / (trainer.seconds or 1), 1)
        write_tensorboard(trainer.curve, job.report_folder / "tensorboard" / name)
        del trainer

    with job.stage(f"export {name}"):
        snapshot, histories = (
            snapshot_for(job, plan, blueprint.features),
            job.config.serving.histories,
        )
        card = Card(
            blueprint=blueprint,
            weights_id=job.run_id,
            trained_through=to_date(plan.eval_first - 1),
            evaluated_through=to_date(plan.eval_last),
            snapshot_time=snapshot.time,
            histories=histories,
        )
        export(model, encode_snapshot(model, snapshot, histories), card, folder / SERVING)
        start_load_check(folder / SERVING)


def _period(days: list[Day]) -> Period:
    return Period([file for day in days for file in day.files], sum(day.rows for day in days))


def _hold_out_latest(days: list[Day]) -> tuple[Period, Period | None]:
    """Split the training period in time: whole days, or the end of the only one."""
    whole = _period(days)
    if len(days) == 1:
        if days[0].late is None:
            return whole, None
        earlier = Period(whole.files, whole.rows * 5 // 6, range(days[0].late))
        return earlier, Period(whole.files, whole.rows - earlier.rows, range(days[0].late, 2**33))
    rows_from = np.cumsum([day.rows for day in days][::-1])[::-1]
    cut = 1 + int(np.abs(rows_from[1:] - VALIDATION_SHARE * whole.rows).argmin())
    return _period(days[:cut]), _period(days[cut:])
