"""Commands for the first ten minutes."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from clicktide.pipeline.cli.shared import ConfigFile, Json, describe, finish

app = typer.Typer()


@app.command()
def demo(folder: Annotated[Path, typer.Argument(metavar="[DIR]")] = Path("demo")) -> None:
    """Simulate a shop, run the pipeline, and show a price cut changing a ranking."""
    from clicktide.pipeline import demo
    from clicktide.pipeline.noise import diverted_to

    typer.echo(f"Writing a synthetic shop to {folder}", err=True)
    result = demo.demo(folder)
    if result.exit_code:
        finish(result)
    with diverted_to():
        price_cut = demo.show_price_cut(folder)
    describe(result)
    print(f"{result.summary}\n\n{price_cut}")


@app.command()
def init(
    logs: Annotated[Path, typer.Argument(metavar="LOGS_DIR")],
    config: Annotated[Path, typer.Option(help="The file to write.")] = Path("clicktide.yaml"),
) -> None:
    """Write a commented config for the files in a folder."""
    from clicktide.pipeline.setting_up import init

    print(f"Wrote {init(logs, config)}. Read it, then use `clicktide check {config}`.")


@app.command()
def check(config: ConfigFile, json: Json = False) -> None:
    """Validate the config and the logs, and print what was understood."""
    from clicktide.pipeline.setting_up import check

    checkup = check(config)
    print(checkup.model_dump_json(indent=1) if json else checkup.render())


@app.command("import")
def import_(
    name: Annotated[Literal["tafeng", "online-retail", "movielens", "amazon"], typer.Argument()],
    source: Annotated[Path, typer.Argument(help="The file or folder, as its publisher ships it.")],
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Gets the tables and a config.")],
) -> None:
    """Turn a public data set into logs and a config."""
    from clicktide.features.importers import import_dataset

    print(f"Next: clicktide run {import_dataset(name, source, folder)}")
