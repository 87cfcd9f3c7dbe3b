"""Evaluates a candidate beside the live model, and judges both models."""

import contextlib
import itertools
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from clicktide.features.calendar import to_date
from clicktide.models.serving.session import SessionModel
from clicktide.pipeline.data_gate.gate import quarantine
from clicktide.pipeline.evaluation.analysis import evaluate, load_evaluation
from clicktide.pipeline.job import Job, load
from clicktide.pipeline.live import live_version
from clicktide.pipeline.model_gate import judge
from clicktide.pipeline.stages.examples import MANIFEST, Manifest, index_for
from clicktide.pipeline.stages.reading import Plan
from clicktide.pipeline.stages.scoring import RankerScoring, RetrieverScoring
from clicktide.pipeline.stages.training import SERVING
from clicktide.schemas.errors import RefusedError
from clicktide.schemas.models import ModelName
from clicktide.schemas.predictions import RANKER_PREDICTIONS, RETRIEVER_PREDICTIONS


def evaluate_candidate(job: Job, plan: Plan, examples: Path, model: Path, folder: Path) -> None:
    manifest, config = load(Manifest, examples / MANIFEST), job.config
    name = manifest.blueprint.name
    predictions = job.work / f"{name}-predictions.parquet"
    with job.stage(f"evaluate {name}") as result, contextlib.ExitStack() as stack:
        outcome = result.models[name]
        scoring: RankerScoring | RetrieverScoring
        if name == "caen":
            logged = list(plan.logs.columns.get("impressions", ()))
            scoring = RankerScoring(config.features, logged, config.evaluation.slices)
        else:
            scoring = RetrieverScoring(index_for(job, plan, config.features), manifest.eval)
            if scoring.stride > 1:
                result.notes.append(f"DMFP is evaluated on one row in {scoring.stride}.")

        batches = scoring.score(stack.enter_context(SessionModel(model / SERVING)), manifest.eval)
        if live := live_version(config, name):
            session = SessionModel(stack.enter_context(live.store.local(live.number)))
            theirs = scoring.score_live(stack.enter_context(session), manifest.live_eval)
            batches = (ours | live for ours, live in zip(batches, theirs, strict=True))
        _write(
            batches, RANKER_PREDICTIONS if name == "caen" else RETRIEVER_PREDICTIONS, predictions
        )
        stack.close()

        evaluate(name, predictions, folder, config.seed)
        # The report's copy outlives the artifacts, which only the newest run keeps.
        outcome.evaluation = str(shutil.copytree(folder, job.report_folder / "evaluation" / name))
        outcome.metrics = load_evaluation(folder).headline()
        if isinstance(scoring, RankerScoring):
            outcome.timelines = scoring.timelines


def gate_models(job: Job, plan: Plan, evaluations: Mapping[ModelName, Path]) -> set[ModelName]:
    """The models that are blessed. Raises on a day that is bad for the live model too."""
    with job.stage("model_gate") as result:
        live = {name: v.card for name in evaluations if (v := live_version(job.config, name))}
        judgement = judge(
            {name: load_evaluation(folder) for name, folder in evaluations.items()},
            {name: card.metrics for name, card in live.items()},
            job.config.model_gate,
        )
        blessed = set()
        for name, checks in judgement.checks.items():
            outcome = result.models[name]
            outcome.checks = checks
            outcome.reasons = [check.reason for check in checks if not check.passed]
            if outcome.reasons:
                outcome.override = job.override
            if not outcome.reasons or outcome.override:
                blessed.add(name)
        if judgement.bad_day and not job.override:
            # Evaluation days that the live models passed on are not to blame.
            passed_until = max((card.evaluated_through for card in live.values()), default=None)
            fresh = [d for d in plan.eval_days if not passed_until or to_date(d) > passed_until]
            quarantine(
                job.places.ledger, plan.logs.folder, fresh or plan.eval_days[-1:], judgement.bad_day
            )
            raise RefusedError(judgement.bad_day)
        return blessed


def _write(batches: Iterator[dict[str, pa.Array]], schema: pa.Schema, path: Path) -> None:
    first = next(batches)
    schema = pa.schema(
        schema.field(name) if name in schema.names else (name, pa.string()) for name in first
    )
    with pq.ParquetWriter(path, schema) as writer:
        for columns in itertools.chain([first], batches):
            writer.write_table(pa.table(columns).cast(schema))
