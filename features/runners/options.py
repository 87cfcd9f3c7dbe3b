"""Turns the `beam` section into a pipeline, or into a message that says what is wrong with it."""

import contextlib
import io
from collections.abc import Iterator, Sequence

import apache_beam as beam
from apache_beam.io.filesystems import FileSystems
from apache_beam.options.pipeline_options import PipelineOptions

from clicktide.schemas.errors import InputError
from clicktide.schemas.runner import Runner


def local_pipeline() -> beam.Pipeline:
    """Beam's default runner would download a program, and its parallel modes would listen on
    every network interface.
    """
    return beam.Pipeline(options=PipelineOptions(["--runner=FnApiRunner"]))


@contextlib.contextmanager
def configured_pipeline(runner: Runner, added: Sequence[str]) -> Iterator[beam.Pipeline]:
    """Inside the block, Beam's file systems follow the options too, such as `--hdfs_host`."""
    try:
        pipeline = _checked_pipeline([*runner.options, *added])
        try:
            FileSystems.get_filesystem(runner.shared)
        except ValueError as error:
            raise InputError(f"beam.shared: {error}") from None
        yield pipeline
    finally:
        FileSystems.set_options(PipelineOptions([]))


def _checked_pipeline(arguments: list[str]) -> beam.Pipeline:
    complaint = io.StringIO()
    try:
        with contextlib.redirect_stderr(complaint):
            options = PipelineOptions(arguments)
            options.get_all_options()
        return beam.Pipeline(options=options)
    except SystemExit:  # Beam's parser prints its usage and the cause, and exits.
        cause = complaint.getvalue().rpartition("error: ")[2].strip()
        raise InputError(f"beam.options: {cause}") from None
    except (ValueError, ImportError, AttributeError) as error:
        raise InputError(f"beam.options: {' '.join(str(error).split())}") from None
