"""Commands that ask which model is best on these logs."""

from typing import Annotated, Literal

import typer

from clicktide.pipeline.cli.shared import ConfigFile, Json

app = typer.Typer()

Model = Annotated[Literal["caen", "dmfp"], typer.Option()]
Protocol = Annotated[
    Literal["time", "leave-one-out"],
    typer.Option(help="Leave-one-out is only for comparing with published retrievers."),
]


@app.command()
def compare(
    config: ConfigFile,
    variants: Annotated[
        list[str] | None,
        typer.Argument(help="Such as: default din item_encoder=none,width=16 features.states=3"),
    ] = None,
    model: Model = "caen",
    seeds: int = 3,
    protocol: Protocol = "time",
    json: Json = False,
) -> None:
    """Train variants on the same rows, and print their metrics, differences and cost."""
    from clicktide.pipeline.noise import diverted_to

    with diverted_to():
        from clicktide.pipeline.experiments.comparing import compare

        table = compare(config, variants or (), model=model, seeds=seeds, protocol=protocol)
    print(table.model_dump_json(indent=1) if json else table.render())


@app.command()
def tune(
    config: ConfigFile,
    model: Model = "caen",
    trials: Annotated[int, typer.Option(help="In all, counting earlier calls.")] = 20,
    protocol: Protocol = "time",
    json: Json = False,
) -> None:
    """Search for better settings without touching the evaluation rows. It can be resumed."""
    from clicktide.pipeline.noise import diverted_to

    with diverted_to():
        from clicktide.pipeline.experiments.tuning import tune

        found = tune(config, model=model, trials=trials, protocol=protocol)
    print(found.model_dump_json(indent=1) if json else found.render())
