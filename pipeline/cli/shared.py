"""Arguments and output that several commands have."""

import contextlib
import signal
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from clicktide.schemas.errors import ClicktideError

if TYPE_CHECKING:
    from clicktide.schemas.results import RunResult

ConfigFile = Annotated[Path, typer.Argument(metavar="CONFIG", help="The YAML config.")]
Json = Annotated[bool, typer.Option("--json", help="Print only JSON on standard output.")]


def describe(result: "RunResult") -> None:
    from clicktide.pipeline.status import headline

    for name, model in result.models.items():
        if model.metrics:
            print(f"{name}: {headline(model.metrics)}")
        if model.path:
            print(f"{name}: {model.path}")
    for note in result.notes:
        print(f"Note: {note}")
    if result.rejects:
        print(f"Rejected rows: {result.rejects}")
    if result.report:
        print(f"Report: {result.report}")


def operate(command: Callable[[], "RunResult"], json: bool) -> NoReturn:
    """Run a command that changes the output folder. SIGTERM stops it as Ctrl-C does."""
    from clicktide.pipeline.outcome import Stopped

    earlier = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with failing_as_json(json):
            try:
                result = command()
            except Stopped as stopped:
                result = stopped.result
            except KeyboardInterrupt:
                raise ClicktideError("The run was interrupted.") from None
    finally:
        signal.signal(signal.SIGTERM, earlier)
    finish(result, json)


@contextlib.contextmanager
def failing_as_json(json: bool) -> Iterator[None]:
    """Under --json, standard output is JSON even when a command cannot start."""
    try:
        yield
    except ClicktideError as error:
        if not json:
            raise
        from clicktide.schemas.results import RunResult

        failed = RunResult(exit_code=error.exit_code, summary=str(error), seconds={"examples": 0})
        finish(failed, json)


def finish(result: "RunResult", json: bool = False) -> NoReturn:
    if json:
        print(
            result.model_dump_json(
                indent=1, exclude={"days": True, "models": {"__all__": {"curve", "timelines"}}}
            )
        )
    else:
        describe(result)
    typer.echo(result.summary, err=json or result.exit_code != 0)
    raise typer.Exit(result.exit_code)
