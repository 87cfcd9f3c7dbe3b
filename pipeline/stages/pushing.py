"""Makes versions live: a blessed candidate, or earlier weights with a new snapshot."""

import shutil
from pathlib import Path

import numpy as np
import tensorflow as tf

from clicktide.features.reading import read_deletions
from clicktide.models.base import Model
from clicktide.models.inputs.keys import to_keys
from clicktide.models.serving.checks import breaking_changes, load_failure
from clicktide.models.serving.export import export, read_arrays, write_card
from clicktide.models.serving.tables import encode_snapshot, forget_users
from clicktide.models.weights import restore_model
from clicktide.pipeline.job import Job, load
from clicktide.pipeline.live import Version, live_version, require_live
from clicktide.pipeline.output_folder import flush_to_disk
from clicktide.pipeline.stages.columns import lost_columns
from clicktide.pipeline.stages.examples import snapshot_for
from clicktide.pipeline.stages.reading import Plan
from clicktide.pipeline.stages.training import OPTIMIZER, SERVING
from clicktide.pipeline.versions import GRAPH, Versions, write_server_config
from clicktide.schemas.errors import RefusedError
from clicktide.schemas.models import MODEL_NAMES, ModelName
from clicktide.schemas.results import Check, ModelResult
from clicktide.schemas.stored import CARD_FILE, Card


def push(job: Job, plan: Plan, name: ModelName, model: Path, blessed: bool) -> str | None:
    """Push a blessed candidate and return its path. Otherwise the live weights get the snapshot."""
    live = live_version(job.config, name)
    with job.stage(f"push {name}") as result:
        outcome = result.models[name]
        if blessed:
            card = load(Card, model / SERVING / CARD_FILE)
            card.metrics = outcome.metrics
            card.rolled_back = live.card.rolled_back if live else []
            card.why = "It passed the model gate."
            if outcome.override:
                card.why = f"It was pushed past the model gate: {outcome.override}"
            write_card(card, model / SERVING)
            try:
                job.places.optimizers.mkdir(parents=True, exist_ok=True)
                flush_to_disk(model / OPTIMIZER)
                shutil.move(model / OPTIMIZER, job.places.optimizer(name, card.weights_id))
                outcome.path = _publish(job, name, model / SERVING)
            except RefusedError as refusal:
                outcome.reasons.append(str(refusal))
                outcome.checks.append(Check(name="export", passed=False, reason=str(refusal)))
                outcome.override = None
            else:
                outcome.pushed = True
                return outcome.path
    if live:
        refresh(job, plan, name, "A candidate was refused, so the live weights got the snapshot.")
    return None


def refresh(job: Job, plan: Plan, name: ModelName, why: str) -> None:
    with job.stage(f"refresh {name}") as result:
        live, histories = live_version(job.config, name), job.config.serving.histories
        if live is None:
            result.notes.append(f"No {name.upper()} is live, so it has nothing to refresh.")
            return
        outcome, features = (
            result.models.setdefault(name, ModelResult()),
            live.card.blueprint.features,
        )
        if lost := lost_columns(features, job.config.features, snapshot_only=True):
            outcome.reasons.append(
                f"The live weights keep their old snapshot: a new one would lack "
                f"{', '.join(lost)}, which the config no longer gives as they were trained."
            )
            return
        snapshot = snapshot_for(job, plan, features)
        model = _restore(live, _deleted_keys(job))
        changes = {"snapshot_time": snapshot.time, "histories": histories, "why": why}
        folder = job.work / f"refreshed-{name}"
        tables = encode_snapshot(model, snapshot, histories)
        export(model, tables, live.card.model_copy(update=changes), folder)
        outcome.path, outcome.refreshed = _publish(job, name, folder), True


def restore(job: Job, earlier: Version) -> None:
    """Push an earlier version again, without the users who have been deleted since."""
    name = earlier.card.blueprint.name
    with job.stage(f"rollback {name}") as result:
        live = require_live(job.config, name)
        rejected = {*live.card.rolled_back, live.card.weights_id} - {earlier.card.weights_id}
        why = f"Rolled back from version {live.number} to version {earlier.number}."
        card = earlier.card.model_copy(update={"why": why, "rolled_back": sorted(rejected)})
        folder, deleted = job.work / f"restored-{name}", _deleted_keys(job)
        with earlier.store.local(earlier.number) as version:
            if len(deleted):
                tables = forget_users(read_arrays(version, "tables"), deleted)
                export(_restore(earlier, deleted), tables, card, folder)
            else:
                write_card(card, shutil.copytree(version, folder))
        result.models[name] = ModelResult(path=_publish(job, name, folder), refreshed=True)
        result.notes.append(f"{name.upper()}: {why}")


def _deleted_keys(job: Job) -> np.ndarray:
    return to_keys(tf.constant(read_deletions(job.config), tf.string)).numpy()


def _restore(version: Version, without_users: np.ndarray) -> Model:
    with version.store.local(version.number) as folder:
        return restore_model(version.card.blueprint, read_arrays(folder, "weights"), without_users)


def _publish(job: Job, name: ModelName, folder: Path) -> str:
    """Every version goes through here, and is refused if the server or its callers would fail."""
    serving = job.config.serving_path
    store = Versions(serving, name)
    if (live := store.live()) is not None and not job.allow_signature_change:
        changes = breaking_changes(store.read(live, GRAPH), (folder / GRAPH).read_bytes())
        if changes:
            raise RefusedError(
                f"The new {name} would break today's callers: {'; '.join(changes)}. "
                "Once they are ready, pass --allow-signature-change."
            )
    if failure := load_failure(folder):
        raise RefusedError(f"The new {name} does not load and answer in a bare session: {failure}")
    path = store.path(store.push(folder))
    write_server_config(
        serving, [n for n in MODEL_NAMES if Versions(serving, n).live() is not None]
    )
    return path
