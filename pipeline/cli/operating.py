"""Commands that train, push and look after the live models."""

from functools import partial
from typing import Annotated, Literal

import typer

from clicktide.pipeline.cli.shared import ConfigFile, Json, failing_as_json, operate

app = typer.Typer()

Until = Annotated[str | None, typer.Option(metavar="TIME", help="Use only events before this.")]
AllowChange = Annotated[
    bool,
    typer.Option("--allow-signature-change", help="Push even if today's callers would break."),
]


@app.command()
def run(
    config: ConfigFile,
    since: Annotated[
        str | None, typer.Option(metavar="TIME", help="Days before this serve as history only.")
    ] = None,
    until: Until = None,
    override: Annotated[
        str | None, typer.Option(metavar="REASON", help="Push past the model gate. It is recorded.")
    ] = None,
    allow_signature_change: AllowChange = False,
    json: Json = False,
) -> None:
    """Build examples, train, evaluate, and push the models that pass the gates."""
    from clicktide.pipeline.runner import run

    command = partial(
        run,
        config,
        since=since,
        until=until,
        override=override,
        allow_signature_change=allow_signature_change,
    )
    operate(command, json)


@app.command()
def refresh(config: ConfigFile, until: Until = None, json: Json = False) -> None:
    """Push the live weights with a new snapshot, without training."""
    from clicktide.pipeline.runner import refresh

    operate(partial(refresh, config, until=until), json)


@app.command()
def rollback(
    config: ConfigFile,
    model: Annotated[Literal["caen", "dmfp"] | None, typer.Option(help="Only this one.")] = None,
    to: Annotated[int | None, typer.Option(metavar="VERSION", help="A kept version.")] = None,
    allow_signature_change: AllowChange = False,
    json: Json = False,
) -> None:
    """Make the weights before the live ones live again."""
    from clicktide.pipeline.runner import rollback

    command = partial(
        rollback, config, model=model, to=to, allow_signature_change=allow_signature_change
    )
    operate(command, json)


@app.command()
def status(config: ConfigFile, json: Json = False) -> None:
    """Show what is live and why."""
    from clicktide.pipeline.status import status

    with failing_as_json(json):
        answer = status(config)
    print(answer.model_dump_json(indent=1) if json else answer.render())


@app.command()
def report(config: ConfigFile, json: Json = False) -> None:
    """Print the newest report's path and, at a terminal, open it."""
    import sys
    import webbrowser

    from clicktide.pipeline.status import report

    with failing_as_json(json):
        page = report(config)
    print(page.with_suffix(".json").read_text(encoding="utf-8") if json else page)
    if sys.stdout.isatty() and not json:
        webbrowser.open(page.as_uri())
