"""Arguments and output that several commands have."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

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
