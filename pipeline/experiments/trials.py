"""Trains one variant with one seed, and measures it as a run's evaluation would."""

import functools
import time
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import tensorflow as tf
import tf_keras as keras

from clicktide.models.caen.ranker import Ranker
from clicktide.models.devices import local_strategy
from clicktide.models.feeding import read_records
from clicktide.models.inputs.parsing import Tensors, parse
from clicktide.models.serving import ranking, retrieval
from clicktide.models.training import Trainer
from clicktide.models.weights import new_model, on_one_device, read_vocabularies
from clicktide.pipeline.evaluation.measure import model_rows
from clicktide.pipeline.evaluation.ranking import ranker_statistics
from clicktide.pipeline.evaluation.retrieval import retriever_statistics
from clicktide.pipeline.evaluation.rows import Predictions
from clicktide.pipeline.experiments.workbench import Workbench
from clicktide.pipeline.stages.scoring import SCORES_PER_BATCH
from clicktide.schemas.config import Config
from clicktide.schemas.examples import event_fields, label_fields

BATCH_ROWS = 1024


@dataclass(frozen=True)
class Trial:
    replicates: dict[str, np.ndarray]
    """By metric: its value, then its jackknife replicates. Those of all trials are paired."""
    groups: np.ndarray
    seconds: float
    examples_per_second: float


def run_trial(bench: Workbench, config: Config, seed: int) -> Trial:
    name, dataset = bench.model, bench.dataset(config.features)
    start = time.perf_counter()
    keras.utils.set_random_seed(seed)
    blueprint = config.blueprint(name, bench.plan.ordered_ties)
    vocabularies = read_vocabularies(dataset.id_counts, blueprint.settings.training.min_count)
    with local_strategy().scope():
        model = new_model(blueprint, vocabularies)
    rows = dataset.train.rows + (dataset.validation.rows if dataset.validation else 0)
    trainer = Trainer(model, rows, seed)
    trainer.fit_cold(dataset.train, dataset.validation, dataset.learns_validation)
    model, seconds = on_one_device(model), time.perf_counter() - start

    @functools.partial(
        tf.function, input_signature=[tf.TensorSpec([None], tf.string)], autograph=False
    )
    def predict(examples: tf.Tensor) -> Tensors:
        if isinstance(model, Ranker):
            columns = parse(examples, event_fields() | label_fields())
            scores = ranking.explain(model, examples)["scores"]
            return columns | {"label": columns["clicked"], "candidate": scores}
        ranked = retrieval.explain(model, examples)
        columns = parse(examples, event_fields())
        return columns | {"candidate": ranked["rank"], "candidate_catalogue": ranked["catalogue"]}

    size = BATCH_ROWS
    if name == "dmfp":
        size = int(np.clip(SCORES_PER_BATCH // len(vocabularies["item"].keys), 16, size))
    batches = [
        predict(examples) for examples in read_records(dataset.test.files).batch(size).prefetch(2)
    ]
    path = bench.job.work / "predictions.parquet"
    pq.write_table(pa.table({n: np.concatenate([b[n] for b in batches]) for n in batches[0]}), path)

    scored = model_rows(name, Predictions(path), config.seed)
    with np.errstate(divide="ignore", invalid="ignore"):
        found = (ranker_statistics if name == "caen" else retriever_statistics)(scored, True)
    return Trial(
        replicates={
            metric: values
            for (scorer, metric), values in found.items()
            if scorer == "candidate" and isinstance(values, np.ndarray)
        },
        groups=scored["group"],
        seconds=seconds,
        examples_per_second=trainer.examples / trainer.seconds,
    )
