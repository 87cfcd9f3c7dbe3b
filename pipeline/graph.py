"""The TFX graphs, and a local run of them that notices every failure."""

from unittest import mock

from ml_metadata.proto.metadata_store_pb2 import Execution
from tfx.dsl.components.base.base_node import BaseNode
from tfx.orchestration import metadata
from tfx.orchestration.local.local_dag_runner import LocalDagRunner
from tfx.orchestration.pipeline import Pipeline
from tfx.orchestration.portable import launcher

from clicktide.pipeline import components as nodes
from clicktide.pipeline.job import Job, save
from clicktide.schemas.errors import ClicktideError


def create_pipeline(job: Job, train: bool = True) -> Pipeline:
    """The graph of `run`, or without `train` that of `refresh`. It serves for one run."""
    save(job, path := job.work / "job.json")
    reader = nodes.LogReader(job=str(path))
    shared = {"job": str(path), "logs": reader.outputs["logs"]}
    statistics = nodes.StatisticsGen(**shared)
    data_gate = nodes.DataGate(**shared, statistics=statistics.outputs["statistics"])
    accepted = {**shared, "anomalies": data_gate.outputs["anomalies"]}
    graph: list[BaseNode] = [reader, statistics, data_gate]

    def add(node: BaseNode, name: str) -> dict:
        graph.append(node.with_id(f"{node.id}_{name}"))
        return node.outputs

    models, results = {}, {}
    for name in job.config.models:
        if not train:
            add(nodes.Refresher(**accepted, name=name), name)
            continue
        examples = add(nodes.ExampleGen(**accepted, name=name), name)["examples"]
        models[name] = add(nodes.Trainer(**shared, examples=examples), name)["model"]
        evaluator = nodes.Evaluator(**shared, examples=examples, model=models[name])
        results[name] = add(evaluator, name)["result"]
    if train:
        graph.append(model_gate := nodes.ModelGate(**shared, **results))
        for name, model in models.items():
            blessing = model_gate.outputs[f"{name}_blessing"]
            add(nodes.Pusher(**shared, name=name, model=model, blessing=blessing), name)

    return Pipeline(
        pipeline_name="clicktide",
        pipeline_root=str(job.places.artifacts / job.run_id),
        metadata_connection_config=metadata.sqlite_metadata_connection_config(
            str(job.places.metadata)
        ),
        components=graph,
    )


def run_locally(pipeline: Pipeline) -> None:
    # TFX finds a port for each node's loopback server by listening on every interface for a
    # moment. Port 0 leaves the choice to the system, and our nodes never call that server.
    with mock.patch.object(launcher.portpicker, "pick_unused_port", return_value=0):
        LocalDagRunner().run(pipeline)
    require_complete(pipeline)


def require_complete(pipeline: Pipeline) -> None:
    """TFX's runners go on past a node whose inputs do not resolve, so ask the store what ran."""
    root = pipeline.pipeline_info.pipeline_root
    with metadata.Metadata(pipeline.metadata_connection_config) as connection:
        store = connection.store
        # The run is known by its first artifact, since each runner names its runs in its own way.
        logs = store.get_artifacts_by_type(nodes.Logs.TYPE_NAME)
        ours = [artifact.id for artifact in logs if artifact.uri.startswith(root)]
        contexts = [
            context for number in ours for context in store.get_contexts_by_artifact(number)
        ]
        runs = {context.id for context in store.get_contexts_by_type("pipeline_run")}
        states = [
            execution.last_known_state
            for run in runs & {context.id for context in contexts}
            for execution in store.get_executions_by_context(run)
        ]
    if (missing := len(pipeline.components) - states.count(Execution.COMPLETE)) > 0:
        raise ClicktideError(f"{missing} of the pipeline's nodes did not complete. See the log.")
