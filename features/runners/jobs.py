"""A Beam job with its files. A stage is written once, and runs here or on a cluster."""

import contextlib
import functools
import logging
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import apache_beam as beam
import grpc
from apache_beam.runners.runner import PipelineState

from clicktide.features.runners import storage
from clicktide.features.runners.options import configured_pipeline, local_pipeline
from clicktide.features.runners.parcels import Outbox, Parcel
from clicktide.features.runners.shared import explained, job_folder
from clicktide.features.runners.wheel import write_wheel
from clicktide.schemas.errors import ClicktideError
from clicktide.schemas.runner import Runner

WORKER_START = "clicktide.pipeline"
"""Imported by each worker before any stage is unpickled, as it chooses Keras 2."""
_EXCEPTION_LINE = re.compile(r"^(?:Caused by: )?([\w.]*(?:Error|Exception): .+)$", re.MULTILINE)


class BeamJob:
    """A job in this process, whose files stay where they are."""

    def __init__(self, pipeline: beam.Pipeline) -> None:
        self.pipeline = pipeline

    def spread(self, elements: Iterable[Any]) -> beam.PCollection:
        """The elements, dealt out to the workers."""
        return self.pipeline | beam.Create(elements, reshuffle=False)

    def send(self, path: Path) -> Parcel:
        """Let the workers read a file or folder."""
        return Parcel(str(path.parent), path.name)

    def outbox(self, folder: Path) -> Outbox:
        """For one element's files, which are in `folder` once the job has ended."""
        return Outbox(str(folder))

    def sink(self, folder: Path) -> str:
        """A location for Beam's own writers, whose files are in `folder` once the job has ended."""
        return str(folder)


class _SharedJob(BeamJob):
    """A job whose files travel through a folder of the shared location."""

    def __init__(self, pipeline: beam.Pipeline, location: str) -> None:
        super().__init__(pipeline)
        self._location, self._places = location, 0
        self._collectors: list[Callable[[], None]] = []

    def spread(self, elements: Iterable[Any]) -> beam.PCollection:
        # Without the shuffle, a runner fuses the work with the one task that makes the elements.
        return self.pipeline | beam.Create(elements, reshuffle=True)

    def send(self, path: Path) -> Parcel:
        files = [f"{path.name}/{name}" for name in storage.files_in(path)] or [path.name]
        location = self._new_place()
        with explained(f"could not copy {path.name} to {location}"):
            storage.upload(path.parent, files, location)
        return Parcel(location, path.name, tuple(files))

    def outbox(self, folder: Path) -> Outbox:
        outbox = Outbox(self._new_place(), shared=True)
        self._collectors.append(functools.partial(outbox.collect, folder))
        return outbox

    def sink(self, folder: Path) -> str:
        location = self._new_place()

        def collect() -> None:
            if not (names := storage.stored_in(location)):
                raise FileNotFoundError(f"no worker left a result in {location}")
            storage.download(location, names, folder)

        self._collectors.append(collect)
        return location

    def collect(self) -> None:
        with explained("could not fetch the job's results"):
            for collect in self._collectors:
                collect()

    def _new_place(self) -> str:
        self._places += 1
        return f"{self._location}/{self._places}"


@contextlib.contextmanager
def beam_job(name: str, runner: Runner | None) -> Iterator[BeamJob]:
    """Build the pipeline inside the block. Its end runs it, and waits for the results."""
    if runner is None:
        with local_pipeline() as pipeline:
            yield BeamJob(pipeline)
        return
    with tempfile.TemporaryDirectory(prefix="clicktide-") as scratch:
        added = [f"--extra_package={write_wheel(Path(scratch))}", f"--beam_plugin={WORKER_START}"]
        with (
            configured_pipeline(runner, added) as pipeline,
            job_folder(runner.shared, name) as location,
        ):
            yield (job := _SharedJob(pipeline, location))
            try:
                _run(pipeline)
            except Exception as error:
                logging.exception("The %s job failed", name)
                message = f"The {name} job failed on {runner.name}: {_cause(error)}"
                raise ClicktideError(message) from error
            job.collect()


def _run(pipeline: beam.Pipeline) -> None:
    result = pipeline.run()
    try:
        state = result.wait_until_finish()
    except BaseException:
        # After an interrupt or a lost connection, the job would go on without us.
        with contextlib.suppress(Exception):
            result.cancel()
        raise
    if state != PipelineState.DONE:
        raise RuntimeError(f"it ended in state {state}")


def _cause(error: Exception) -> str:
    """A runner reports a worker's failure as nested tracebacks. The last exception says most."""
    if isinstance(error, grpc.FutureTimeoutError):
        return "the job server did not answer. Check --job_endpoint in beam.options."
    text = str(error).strip()
    if found := _EXCEPTION_LINE.findall(text):
        return found[-1][:500]
    return f"{type(error).__name__}: {' '.join(text.split())}".removesuffix(": ")[:500]
