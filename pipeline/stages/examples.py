"""Builds what a model needs from the accepted days: its examples, ids and snapshot."""

import hashlib
import os
from pathlib import Path

from pydantic import BaseModel

from clicktide.features.calendar import to_date, to_day
from clicktide.features.days import Day, build_days, source_table
from clicktide.features.index import Index
from clicktide.features.indexing import build_index
from clicktide.features.snapshot import write_id_counts, write_snapshot
from clicktide.pipeline.job import Job, load, save
from clicktide.pipeline.live import live_version
from clicktide.pipeline.retention import trim_examples
from clicktide.pipeline.stages.columns import logs_for, lost_columns
from clicktide.pipeline.stages.reading import Plan, usable_events
from clicktide.schemas.errors import InputError
from clicktide.schemas.features import Features
from clicktide.schemas.models import ModelName
from clicktide.schemas.results import ModelResult, Window
from clicktide.schemas.stored import Blueprint, Card, Snapshot
from clicktide.schemas.tables import RESERVED_COLUMNS

MANIFEST = "manifest.json"
ID_COUNTS = "ids.parquet"


class Manifest(BaseModel):
    blueprint: Blueprint
    warm: bool
    train: list[Day]
    eval: list[Day]
    live_eval: list[Day]
    """The same rows as the live model's own feature config makes them. Empty if none is live."""


def index_for(job: Job, plan: Plan, features: Features) -> Index:
    """The run's index for a feature config, built on first use."""
    folder = (
        job.work / f"index-{hashlib.sha256(features.model_dump_json().encode()).hexdigest()[:12]}"
    )
    if folder.exists():
        return Index(folder)
    logs = logs_for(features, job.config, plan.logs, folder.with_suffix(".logs"))
    events = usable_events(job.config, logs, plan.latest)
    start = int(events.calendar.start(min(plan.train_first, plan.eval_first)))
    return build_index(events, features, range(start, plan.latest), folder)


def snapshot_for(job: Job, plan: Plan, features: Features) -> Snapshot:
    index = index_for(job, plan, features)
    path = index.folder / "snapshot.json"
    if not path.exists():
        time = plan.snapshot_time(index.calendar, features)
        # Beside the index, all of whose files are sent to a runner's workers.
        save(write_snapshot(index, time, index.folder.with_suffix(".snapshot")), path)
    return load(Snapshot, path)


def build_examples(job: Job, plan: Plan, model: ModelName, folder: Path) -> None:
    config = job.config
    with job.stage(f"examples {model}") as result:
        blueprint = config.blueprint(model, plan.ordered_ties)
        live = live_version(config, model)
        cold = _why_cold(blueprint, live.card if live else None, plan)
        train_days = plan.train_days
        start = f"Cold start: {cold}."
        if live and not cold:
            train_days = range(
                max(to_day(live.card.trained_through) + 1, plan.train_first), plan.eval_first
            )
            through = live.card.trained_through
            start = f"Warm start from version {live.number}, trained through {through}."
        result.models[model] = ModelResult(start=start)

        # The category is in every example already.
        slices = [name for name in config.evaluation.slices if name not in RESERVED_COLUMNS]

        def build(features: Features, days: list[int]) -> list[Day]:
            index = index_for(job, plan, features)
            cache = job.places.examples / model
            return build_days(index, model, days, cache, slices, config.workers, config.beam)

        days = build(config.features, [*train_days, *plan.eval_days])
        manifest = Manifest(
            blueprint=blueprint,
            warm=not cold,
            train=[day for day in days if day.day in train_days and day.rows],
            eval=[day for day in days if day.day in plan.eval_days and day.rows],
            live_eval=[],
        )
        if live:
            negatives = {"sampled_negatives": config.features.sampled_negatives}
            theirs = live.card.blueprint.features.model_copy(update=negatives)
            manifest.live_eval = build(theirs, [day.day for day in manifest.eval])
            if lost := lost_columns(theirs, config.features):
                result.notes.append(
                    f"The live {model.upper()} is scored with {', '.join(lost)} missing, "
                    "which the config no longer gives as it was trained."
                )
        used = [day.files[0].parent for day in (*days, *manifest.live_eval)]
        trim_examples(job, str(to_date(min(plan.train_first, plan.eval_first))), used)
        _require_rows(job, plan, manifest)

        table = source_table(model, list(plan.logs.rows))
        index = index_for(job, plan, config.features)
        write_id_counts(index, table, plan.train_days, folder / ID_COUNTS)
        _link_splits(manifest, folder)
        save(manifest, folder / MANIFEST)

        result.window = Window(
            train_first=to_date(plan.train_first),
            train_last=to_date(plan.eval_first - 1),
            eval_first=to_date(plan.eval_first),
            eval_last=to_date(plan.eval_last),
        )
        result.models[model].examples = str(folder)
        result.models[model].days_built = [to_date(day.day) for day in days if day.built]
        if model == "caen" and table == "interactions":
            result.sampled_negatives = True
            result.notes.append(
                f"{sum(day.left_out for day in days):,} interactions are left out of the ranker: "
                "their items had no recent interaction, so they could never be drawn as negatives."
            )


def _why_cold(blueprint: Blueprint, live: Card | None, plan: Plan) -> str | None:
    if live is None:
        return "no version is live"
    if not blueprint.settings.training.warm_start:
        return "warm_start is off"
    if live.format != Card.model_fields["format"].default:
        return "the live weights are in the format of another clicktide"
    if changed := blueprint.differences(live.blueprint):
        return f"the architecture changed ({', '.join(changed)})"
    if to_day(live.trained_through) >= plan.eval_first:
        return f"the live weights were trained through {live.trained_through}, on evaluation days"
    if to_day(live.trained_through) + 1 < plan.train_first:
        return f"the live weights end on {live.trained_through}, before the training window"
    return None


def _require_rows(job: Job, plan: Plan, manifest: Manifest) -> None:
    name = manifest.blueprint.name
    sources = job.config.data.sources
    table = source_table(name, list(sources))
    path = sources.get(table, sources.get("impressions", None))
    where = path.path if path else table
    if not manifest.eval:
        raise InputError(
            f"{where} gives {name} no rows to evaluate on, from {to_date(plan.eval_first)} to "
            f"{to_date(plan.eval_last)}. Lengthen split.eval, or take {name} out of `models`."
        )
    if not manifest.train and not manifest.warm:
        raise InputError(
            f"{where} gives {name} no rows to train on before {to_date(plan.eval_first)}, where "
            "evaluation starts. Shorten split.eval or split.history_only, or give it more days."
        )


def _link_splits(manifest: Manifest, folder: Path) -> None:
    """Lay the days out as TFX's own components expect of an Examples artifact."""
    for split, days in (("train", manifest.train), ("eval", manifest.eval)):
        (folder / f"Split-{split}").mkdir()
        for day in days:
            for file in day.files:
                link = folder / f"Split-{split}" / f"{to_date(day.day)}-{file.name}"
                link.symlink_to(os.path.relpath(file, link.parent))
