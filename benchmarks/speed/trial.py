"""One contender at one size, and the process that it runs in."""

import importlib
import json
import os
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from benchmarks.measure import Result, watch

UNITS = {"M": 1_000_000, "k": 1_000, "": 1}


@dataclass(frozen=True)
class Trial:
    inputs: Path
    scratch: Path
    log: IO[str]
    size: int
    tiny: bool

    def call(self, function: str, **arguments: object) -> Result:
        """Call `module.function` of this package in a new process. Paths arrive as text."""
        command = [sys.executable, "-m", __name__, function, json.dumps(arguments, default=str)]
        return watch(command, self.log)


def parse_size(text: str) -> int:
    number = text.rstrip("kM")
    return round(float(number) * UNITS.get(text.removeprefix(number), 0)) or int(text)


def size_label(size: int) -> str:
    return next(f"{size // scale}{unit}" for unit, scale in UNITS.items() if size % scale == 0)


def _serve(function: str, arguments: str) -> None:
    # Only the result may reach standard output, whatever the libraries print.
    with os.fdopen(os.dup(1), "w") as output:
        os.dup2(2, 1)
        module, name = function.split(".")
        target = getattr(importlib.import_module(f"{__package__}.{module}"), name)
        json.dump(target(**json.loads(arguments)), output)


if __name__ == "__main__":
    _serve(*sys.argv[1:])
