"""The TFX components. Each names its artifacts and hands the work to a stage."""

from pathlib import Path
from typing import cast

from tfx.dsl.component.experimental.annotations import InputArtifact, OutputArtifact, Parameter
from tfx.dsl.component.experimental.decorators import component
from tfx.types import Artifact, artifact_utils
from tfx.types.standard_artifacts import (
    ExampleAnomalies,
    Examples,
    ExampleStatistics,
    Model,
    ModelBlessing,
    ModelEvaluation,
    PushedModel,
)

from clicktide.pipeline import memory
from clicktide.pipeline.job import Job, load, save
from clicktide.pipeline.stages import data, evaluation, pushing, reading, training
from clicktide.pipeline.stages.examples import build_examples
from clicktide.schemas.models import ModelName

PLAN = "plan.json"


class Logs(Artifact):
    """Where the clean tables are, and which days the run is about."""

    TYPE_NAME = "clicktide.Logs"


def _context(job: str, logs: Logs) -> tuple[Job, reading.Plan]:
    return load(Job, Path(job)), load(reading.Plan, Path(logs.uri, PLAN))


@component
def LogReader(job: Parameter[str], logs: OutputArtifact[Logs]) -> None:
    save(reading.read(load(Job, Path(job))), Path(logs.uri, PLAN))


@component
def StatisticsGen(
    job: Parameter[str], logs: InputArtifact[Logs], statistics: OutputArtifact[ExampleStatistics]
) -> None:
    data.describe_days(*_context(job, logs), Path(statistics.uri))


@component
def DataGate(
    job: Parameter[str],
    logs: InputArtifact[Logs],
    statistics: InputArtifact[ExampleStatistics],
    anomalies: OutputArtifact[ExampleAnomalies],
) -> None:
    data.gate_days(*_context(job, logs), Path(statistics.uri), Path(anomalies.uri))


@component
def ExampleGen(
    job: Parameter[str],
    name: Parameter[str],
    logs: InputArtifact[Logs],
    anomalies: InputArtifact[ExampleAnomalies],
    examples: OutputArtifact[Examples],
) -> None:
    build_examples(*_context(job, logs), cast(ModelName, name), Path(examples.uri))
    examples.split_names = artifact_utils.encode_split_names(["train", "eval"])


@component
def Trainer(
    job: Parameter[str],
    logs: InputArtifact[Logs],
    examples: InputArtifact[Examples],
    model: OutputArtifact[Model],
) -> None:
    training.train(*_context(job, logs), Path(examples.uri), Path(model.uri))
    memory.release()


@component
def Evaluator(
    job: Parameter[str],
    logs: InputArtifact[Logs],
    examples: InputArtifact[Examples],
    model: InputArtifact[Model],
    result: OutputArtifact[ModelEvaluation],
) -> None:
    folders = (Path(artifact.uri) for artifact in (examples, model, result))
    evaluation.evaluate_candidate(*_context(job, logs), *folders)
    memory.release()


@component
def ModelGate(
    job: Parameter[str],
    logs: InputArtifact[Logs],
    caen_blessing: OutputArtifact[ModelBlessing],
    dmfp_blessing: OutputArtifact[ModelBlessing],
    caen: InputArtifact[ModelEvaluation] = None,
    dmfp: InputArtifact[ModelEvaluation] = None,
) -> None:
    """One node for both models, since a day that is bad for one is bad for the other."""
    given: dict[ModelName, ModelEvaluation] = {"caen": caen, "dmfp": dmfp}
    folders = {name: Path(result.uri) for name, result in given.items() if result is not None}
    blessed = evaluation.gate_models(*_context(job, logs), folders)
    for name, blessing in (("caen", caen_blessing), ("dmfp", dmfp_blessing)):
        blessing.set_int_custom_property("blessed", int(name in blessed))
        Path(blessing.uri, "BLESSED" if name in blessed else "NOT_BLESSED").touch()


@component
def Pusher(
    job: Parameter[str],
    name: Parameter[str],
    logs: InputArtifact[Logs],
    model: InputArtifact[Model],
    blessing: InputArtifact[ModelBlessing],
    pushed: OutputArtifact[PushedModel],
) -> None:
    """Unlike TFX's own, it cannot run without a blessing, and its push is atomic."""
    blessed = blessing.get_int_custom_property("blessed") == 1
    path = pushing.push(*_context(job, logs), cast(ModelName, name), Path(model.uri), blessed)
    pushed.set_int_custom_property("pushed", int(path is not None))
    pushed.set_string_custom_property("pushed_destination", path or "")


@component
def Refresher(
    job: Parameter[str],
    name: Parameter[str],
    logs: InputArtifact[Logs],
    anomalies: InputArtifact[ExampleAnomalies],
) -> None:
    why = "`clicktide refresh` gave the live weights a new snapshot."
    pushing.refresh(*_context(job, logs), cast(ModelName, name), why)
