"""Commands that ask the pushed models, and the logs."""

from pathlib import Path
from typing import Annotated, Any

import typer

from clicktide.pipeline.cli.shared import ConfigFile, Json
from clicktide.schemas.errors import InputError

app = typer.Typer()


def _repeated(flag: str, form: str, help: str) -> Any:
    return typer.Option(flag, metavar=form, help=f"{help} May be repeated.")


User = Annotated[str, typer.Option(metavar="ID", help='The user. "" is anonymous.')]
At = Annotated[
    str | None,
    typer.Option(metavar="TIME", help="The default is now, or a stale local snapshot's time."),
]
Prices = Annotated[list[str] | None, _repeated("--price", "ITEM=PRICE", "A live price.")]
Recent = Annotated[
    list[str] | None, _repeated("--recent", "ITEM@TIME", "An interaction since the snapshot.")
]
Exclude = Annotated[list[str] | None, _repeated("--exclude", "ITEM", "An item to leave out.")]
Columns = Annotated[
    list[str] | None,
    _repeated("--column", "NAME=VALUE", "Your column or attribute. For one item: NAME:ITEM=VALUE."),
]
Server = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="Ask TF Serving: http://host:8501, or host:8500 (gRPC)."),
]


@app.command()
def rank(
    config: ConfigFile,
    user: User,
    item: Annotated[list[str] | None, _repeated("--item", "ID", "A candidate.")] = None,
    items: Annotated[list[str] | None, _repeated("--items", "ID,ID", "Candidates.")] = None,
    at: At = None,
    prices: Prices = None,
    recent: Recent = None,
    exclude: Exclude = None,
    columns: Columns = None,
    server: Server = None,
    json: Json = False,
) -> None:
    """Score candidates for a user with CAEN."""
    from clicktide.pipeline.queries.asking import rank

    listed = [part.strip() for text in items or () for part in text.split(",") if part.strip()]
    options = _options(prices, recent, exclude, columns)
    _show(rank(config, user, [*(item or ()), *listed], at=at, server=server, **options), json)


@app.command()
def recommend(
    config: ConfigFile,
    user: User,
    k: Annotated[int, typer.Option("-k", "--k", help="How many items.")] = 10,
    candidates: Annotated[int, typer.Option(help="How many of DMFP's items CAEN ranks.")] = 200,
    at: At = None,
    prices: Prices = None,
    recent: Recent = None,
    exclude: Exclude = None,
    columns: Columns = None,
    server: Server = None,
    json: Json = False,
) -> None:
    """Retrieve items for a user with DMFP, and re-rank them with CAEN."""
    from clicktide.pipeline.queries.asking import recommend

    options = _options(prices, recent, exclude, columns)
    _show(recommend(config, user, k, candidates=candidates, at=at, server=server, **options), json)


@app.command()
def score(
    config: ConfigFile,
    pairs: Annotated[
        str, typer.Argument(metavar="PAIRS", help="A file, folder or glob of user_id and item_id.")
    ],
    output: Annotated[Path, typer.Argument(metavar="OUTPUT", help="The Parquet file to write.")],
    at: At = None,
    like_logs: Annotated[
        bool, typer.Option("--like-logs", help="PAIRS has the logs' column names and formats.")
    ] = False,
    json: Json = False,
) -> None:
    """Score a file of users and items with CAEN."""
    from clicktide.pipeline.queries.scoring import score

    _show(score(config, pairs, output, at=at, like_logs=like_logs), json)


@app.command()
def features(
    config: ConfigFile,
    user: User,
    item: Annotated[str, typer.Option(metavar="ID", help="The item.")],
    at: Annotated[str, typer.Option(metavar="TIME", help="The time of the request.")],
    json: Annotated[bool, typer.Option("--json", help="The output is JSON either way.")] = False,
) -> None:
    """Print, as JSON, what the ranker would see for a user and an item at a time."""
    from clicktide.pipeline.queries.inspecting import features

    _show(features(config, user, item, at), json=True)


def _show(answer: Any, json: bool) -> None:
    print(answer.model_dump_json(indent=1) if json else answer.render())


def _options(
    prices: list[str] | None,
    recent: list[str] | None,
    exclude: list[str] | None,
    columns: list[str] | None,
) -> dict[str, Any]:
    by_name: dict[str, dict[str, str | None]] = {}
    for text in columns or ():
        key, mark, value = text.partition("=")
        name, _, item = key.partition(":")
        if not (name and mark):
            raise InputError(f"--column: expected NAME=VALUE or NAME:ITEM=VALUE, got {text!r}")
        by_name.setdefault(name, {})[item] = value or None
    return {
        "prices": dict(map(_price, prices or ())),
        "recent": [_split(text, "@", "--recent", "ITEM@TIME") for text in recent or ()],
        "exclude": exclude or (),
        "columns": {name: v[""] if list(v) == [""] else v for name, v in by_name.items()},
    }


def _price(text: str) -> tuple[str, float]:
    item, price = _split(text, "=", "--price", "ITEM=PRICE")
    try:
        return item, float(price)
    except ValueError:
        raise InputError(f"--price: expected a number such as 13.99, got {price!r}") from None


def _split(text: str, mark: str, flag: str, form: str) -> tuple[str, str]:
    """At the last mark, since an id may hold one."""
    item, _, value = text.rpartition(mark)
    if not item:
        raise InputError(f"{flag}: expected {form}, got {text!r}")
    return item, value
