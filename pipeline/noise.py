"""Sends what TensorFlow, TFX and Beam print to a file, and only progress to the terminal."""

import contextlib
import logging
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from clicktide.pipeline.job import progress


@contextlib.contextmanager
def diverted_to(log: Path | str = os.devnull) -> Iterator[None]:
    """Native code writes to the descriptors, so those are redirected too."""
    sys.stdout.flush()
    sys.stderr.flush()
    with (
        Path(log).open("a", buffering=1, encoding="utf-8", errors="replace") as file,
        open(os.dup(1), "w") as stdout,
        open(os.dup(2), "w") as stderr,
        contextlib.redirect_stdout(file),
        contextlib.redirect_stderr(file),
    ):
        root, others = logging.getLogger(), logging.StreamHandler(file)
        terminal = logging.StreamHandler(stderr)
        root.addHandler(others)
        progress.addHandler(terminal)
        progress.setLevel(logging.INFO)
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(stdout.fileno(), 1)
            os.dup2(stderr.fileno(), 2)
            progress.removeHandler(terminal)
            root.removeHandler(others)
