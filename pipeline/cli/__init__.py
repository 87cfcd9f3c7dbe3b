"""The command line. A command imports what it needs when it runs, so that `--help` is quick."""

import sys

import typer

from clicktide.pipeline.cli import experimenting, operating, querying, starting
from clicktide.schemas.errors import ClicktideError

app = typer.Typer(
    help="From a shop's raw logs to a price-aware ranker and a next-item retriever.",
    epilog="Exit codes: 0 done or nothing new, 1 failed, 2 bad config or input, "
    "3 a gate refused, 4 another run holds the lock.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for commands in (starting, operating, querying, experimenting):
    app.add_typer(commands.app)


def main() -> None:
    try:
        app()
    except ClicktideError as error:
        print(error, file=sys.stderr)
        sys.exit(error.exit_code)
