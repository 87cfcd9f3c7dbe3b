"""Evaluates a candidate beside the live model, and judges both models."""

import contextlib
import itertools
import shutil
import traceback
from collections.abc import Iterator, Mapping
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import tensorflow as tf

from clicktide.features.calendar import Calendar
from clicktide.models.serving.session import SessionModel
from clicktide.pipeline.data_gate.gate import quarantine
from clicktide.pipeline.evaluation.analysis import evaluate, load_evaluation
from clicktide.pipeline.job import Job, load
from clicktide.pipeline.live import Version, live_version
from clicktide.pipeline.model_gate import judge
from clicktide.pipeline.stages.bad_days import collapsed_days, unproven_days
from clicktide.pipeline.stages.examples import MANIFEST, Manifest, index_for
from clicktide.pipeline.stages.reading import Plan
from clicktide.pipeline.stages.scoring import RankerScoring, RetrieverScoring
from clicktide.pipeline.stages.training import SERVING
from clicktide.schemas.errors import RefusedError
from clicktide.schemas.models import ModelName
from clicktide.schemas.predictions import RANKER_PREDICTIONS, RETRIEVER_PREDICTIONS
from clicktide.schemas.results import Check
from clicktide.schemas.stored import Card


def evaluate_candidate(job: Job, plan: Plan, examples: Path, model: Path, folder: Path) -> None:
    manifest, config = load(Manifest, examples / MANIFEST), job.config
    name = manifest.blueprint.name
    predictions = _predictions(job, name)
    with job.stage(f"evaluate {name}") as result:
        outcome = result.models[name]
        scoring: RankerScoring | RetrieverScoring
        if name == "caen":
            logged = list(plan.logs.columns.get("impressions", ()))
            scoring = RankerScoring(config.features, logged, config.evaluation.slices)
        else:
            scoring = RetrieverScoring(index_for(job, plan, config.features), manifest.eval)
            if scoring.stride > 1:
                result.notes.append(f"DMFP is evaluated on one row in {scoring.stride}.")

        live = live_version(config, name)
        try:
            _score(scoring, manifest, model, live, predictions)
        except (tf.errors.InvalidArgumentError, KeyError) as error:
            if not live:
                raise
            traceback.print_exception(error)
            _score(scoring, manifest, model, None, predictions)
            reason = (
                "The live model cannot score today's examples, as can happen after an upgrade, "
                "so the two were not compared. Pass --override to replace it."
            )
            outcome.checks = [Check(name="against live", passed=False, reason=reason)]

        evaluate(name, predictions, folder, config.seed, config.beam)
        # The report's copy outlives the artifacts, which only the newest run keeps.
        outcome.evaluation = str(shutil.copytree(folder, job.report_folder / "evaluation" / name))
        outcome.metrics = load_evaluation(folder).headline()
        if isinstance(scoring, RankerScoring):
            outcome.timelines = scoring.timelines


def _score(
    scoring: RankerScoring | RetrieverScoring,
    manifest: Manifest,
    model: Path,
    live: Version | None,
    path: Path,
) -> None:
    with contextlib.ExitStack() as stack:
        batches = scoring.score(stack.enter_context(SessionModel(model / SERVING)), manifest.eval)
        if live:
            session = SessionModel(stack.enter_context(live.store.local(live.number)))
            theirs = scoring.score_live(stack.enter_context(session), manifest.live_eval)
            batches = (ours | live for ours, live in zip(batches, theirs, strict=True))
        ranks = isinstance(scoring, RankerScoring)
        _write(batches, RANKER_PREDICTIONS if ranks else RETRIEVER_PREDICTIONS, path)


def _predictions(job: Job, name: ModelName) -> Path:
    return job.work / f"{name}-predictions.parquet"


def gate_models(job: Job, plan: Plan, evaluations: Mapping[ModelName, Path]) -> set[ModelName]:
    """The models that are blessed. Raises on a day that is bad for the live model too."""
    with job.stage("model_gate") as result:
        live = {name: v.card for name in evaluations if (v := live_version(job.config, name))}
        judgement = judge(
            {name: load_evaluation(folder) for name, folder in evaluations.items()},
            {name: card.metrics for name, card in live.items()},
            job.config.model_gate,
        )
        bad_days = _bad_days(job, plan, live, judgement.bad_day)
        cause = " ".join(dict.fromkeys(bad_days.values()))
        blessed = set()
        for name, checks in judgement.checks.items():
            outcome = result.models[name]
            if cause and not judgement.bad_day:
                outcome.checks.append(Check(name="evaluation day", passed=False, reason=cause))
            outcome.checks += checks
            outcome.reasons = [check.reason for check in outcome.checks if not check.passed]
            if outcome.reasons:
                outcome.override = job.override
            if not outcome.reasons or outcome.override:
                blessed.add(name)
        if bad_days and not job.override:
            for day, reason in bad_days.items():
                quarantine(job.places.ledger, plan.logs.folder, [day], reason)
            raise RefusedError(cause)
        return blessed


def _bad_days(
    job: Job, plan: Plan, live: Mapping[ModelName, Card], cause: str | None
) -> dict[int, str]:
    """The days to hold, and why. `cause` is what is wrong with the evaluation as a whole."""
    if not live:
        return {}
    days = unproven_days(plan.eval_days, live.values())
    found: dict[int, str] = {}
    if len(plan.eval_days) > 1:
        calendar = Calendar(job.config.timezone)
        for name, card in reversed(list(live.items())):
            found |= collapsed_days(_predictions(job, name), card, days, calendar, job.config.seed)
    return found or (dict.fromkeys(days, cause) if cause else {})


def _write(batches: Iterator[dict[str, pa.Array]], schema: pa.Schema, path: Path) -> None:
    first = next(batches)
    schema = pa.schema(
        schema.field(name) if name in schema.names else (name, pa.string()) for name in first
    )
    with pq.ParquetWriter(path, schema) as writer:
        for columns in itertools.chain([first], batches):
            writer.write_table(pa.table(columns).cast(schema))
