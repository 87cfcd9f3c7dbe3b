"""Stock TFX wiring around the row-wise examples and the plain CAEN: one epoch, one push."""

from pathlib import Path
from typing import Any

import apache_beam as beam
import pyarrow.parquet as pq
import tensorflow as tf
import tensorflow_model_analysis as tfma
import tensorflow_transform as tft
from ml_metadata import MetadataStore
from tfx import v1 as tfx
from tfx.components import FileBasedExampleGen
from tfx.components.example_gen.base_example_gen_executor import BaseExampleGenExecutor
from tfx.dsl.components.base.executor_spec import BeamExecutorSpec

from benchmarks.measure import Result
from benchmarks.speed import plain_beam, plain_caen
from benchmarks.speed.plain_inputs import (
    FIELDS,
    RESERVED_ROWS,
    VOCABULARIES,
    VOCABULARY_OF,
    Batch,
    Tensors,
    batches,
    feature_spec,
)
from clicktide.schemas.base import DAY

LABEL = "clicked"
SPLITS = ("train", "eval")
# Without an image's name, each Beam component would first build a source package of TFX.
BEAM_ARGS = [*plain_beam.RUNNER, "--sdk_container_image=unused"]


def run(logs: str, folder: str) -> Result:
    root = Path(folder)
    connection = tfx.orchestration.metadata.sqlite_metadata_connection_config(
        str(root / "metadata.sqlite")
    )
    pipeline = tfx.dsl.Pipeline(
        pipeline_name="stock",
        pipeline_root=str(root / "artifacts"),
        metadata_connection_config=connection,
        components=_components(logs, root / "serving"),
        beam_pipeline_args=BEAM_ARGS,
    )
    tfx.orchestration.LocalDagRunner().run(pipeline)
    if not list(root.glob("serving/*/saved_model.pb")):
        raise RuntimeError("the stock pipeline pushed no model")

    store = MetadataStore(connection)
    names = {kind.id: kind.name.rpartition(".")[2] for kind in store.get_execution_types()}
    seconds = {}
    for node in sorted(store.get_executions(), key=lambda node: node.id):
        milliseconds = node.last_update_time_since_epoch - node.create_time_since_epoch
        seconds[names[node.type_id]] = milliseconds / 1000
    [evaluation] = root.glob("artifacts/Evaluator/evaluation/*")
    [(_, metrics)] = tfma.load_eval_result(str(evaluation)).slicing_metrics
    auc = metrics[""][""]["auc"]["doubleValue"]
    return {"seconds": seconds, "facts": {"caen auc": round(auc, 4)}}


def _components(logs: str, serving: Path) -> list[Any]:
    splits = [tfx.proto.SplitConfig.Split(name=name, hash_buckets=1) for name in SPLITS]
    generator = FileBasedExampleGen(
        input_base=logs,
        input_config=tfx.proto.Input(
            splits=[tfx.proto.Input.Split(name="logs", pattern="impressions/*")]
        ),
        output_config=tfx.proto.Output(split_config=tfx.proto.SplitConfig(splits=splits)),
        custom_executor_spec=BeamExecutorSpec(RowWiseExamples),
    )
    examples = generator.outputs["examples"]
    statistics = tfx.components.StatisticsGen(examples)
    schema = tfx.components.SchemaGen(statistics.outputs["statistics"])
    transform = tfx.components.Transform(
        examples, schema.outputs["schema"], preprocessing_fn=f"{__name__}.preprocessing_fn"
    )
    trainer = tfx.components.Trainer(
        examples=transform.outputs["transformed_examples"],
        transform_graph=transform.outputs["transform_graph"],
        run_fn=f"{__name__}.run_fn",
    )
    model = trainer.outputs["model"]
    evaluator = tfx.components.Evaluator(examples, model, eval_config=_eval_config())
    destination = tfx.proto.PushDestination.Filesystem(base_directory=str(serving))
    pusher = tfx.components.Pusher(
        model,
        evaluator.outputs["blessing"],
        push_destination=tfx.proto.PushDestination(filesystem=destination),
    )
    return [generator, statistics, schema, transform, trainer, evaluator, pusher]


class RowWiseExamples(BaseExampleGenExecutor):
    """Joins the logs once, and holds out the last day."""

    def GetInputSourceToExamplePTransform(self) -> beam.PTransform:
        raise NotImplementedError

    def GenerateExamplesByBeam(
        self, pipeline: beam.Pipeline, exec_properties: dict[str, Any]
    ) -> dict[str, beam.PCollection]:
        logs = Path(exec_properties["input_base"])
        last_day = pq.read_table(max(logs.glob("impressions/*.parquet")), columns=["timestamp"])
        start = last_day["timestamp"][0].as_py() // DAY * DAY
        rows = plain_beam.joined_rows(pipeline, logs)
        parts = rows | beam.Partition(lambda row, _: int(row["timestamp"] >= start), len(SPLITS))
        return {
            split: part | f"Serialize {split}" >> beam.Map(plain_beam.serialize)
            for split, part in zip(SPLITS, parts, strict=True)
        }


def preprocessing_fn(inputs: Tensors) -> Tensors:
    """Vocabularies and z-scores. Lists stay unpadded, which keeps the written examples small."""
    vocabularies = {
        owner: tft.vocabulary(inputs[names[0]], vocab_filename=owner)
        for owner, names in VOCABULARIES.items()
    }
    outputs = {name: inputs[name] for name in [*plain_caen.COLUMNS, LABEL]}
    for name, owner in VOCABULARY_OF.items():
        # An unknown id is -1 here.
        rows = tft.apply_vocabulary(inputs[name], vocabularies[owner])
        is_sparse = isinstance(rows, tf.SparseTensor)
        outputs[name] = (
            rows.with_values(rows.values + RESERVED_ROWS) if is_sparse else rows + RESERVED_ROWS
        )
    outputs["item_counters"] = tft.scale_to_z_score(inputs["item_counters"], elementwise=True)
    return outputs


def run_fn(arguments: tfx.components.FnArgs) -> None:
    transform = tft.TFTransformOutput(arguments.transform_output)
    spec = feature_spec([*plain_caen.COLUMNS, LABEL], ids=tf.int64)

    def prepare(records: tf.Tensor) -> Batch:
        rows = tf.io.parse_example(records, spec)
        return plain_caen.pad(rows), rows[LABEL]

    sizes = {name: transform.vocabulary_size_by_name(name) + RESERVED_ROWS for name in VOCABULARIES}
    model = plain_caen.PlainCAEN(sizes)
    model.fit(batches(tf.io.gfile.glob(arguments.train_files), prepare, passes=1), verbose=2)

    model.transform = transform.transform_features_layer()
    raw_spec = {name: transform.raw_feature_spec()[name] for name in plain_caen.COLUMNS}

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string, "examples")])
    def serve(records: tf.Tensor) -> Tensors:
        rows = model.transform(tf.io.parse_example(records, raw_spec))
        return {"scores": model(plain_caen.pad({n: _as_parsed(n, rows[n]) for n in raw_spec}))}

    tf.saved_model.save(model, arguments.serving_model_dir, {"serving_default": serve})


def _as_parsed(name: str, values: tf.Tensor | tf.SparseTensor) -> tf.Tensor | tf.RaggedTensor:
    """Transform gives lists as sparse tensors, and scalars as columns."""
    if isinstance(values, tf.SparseTensor):
        return tf.RaggedTensor.from_sparse(values)
    return values if FIELDS[name].size else values[:, 0]


def _eval_config() -> tfma.EvalConfig:
    """The overall slice, without intervals. The threshold passes any model."""
    anything = tfma.GenericValueThreshold(lower_bound={"value": 0})
    others = ("ExampleCount", "BinaryCrossentropy", "Calibration")
    metrics = [
        tfma.MetricConfig(class_name="AUC", threshold={"value_threshold": anything}),
        *(tfma.MetricConfig(class_name=name) for name in others),
    ]
    return tfma.EvalConfig(
        model_specs=[tfma.ModelSpec(signature_name="serving_default", label_key=LABEL)],
        slicing_specs=[tfma.SlicingSpec()],
        metrics_specs=[tfma.MetricsSpec(metrics=metrics)],
    )
