"""Sends what TensorFlow, TFX and Beam print to a file, and only progress to the terminal."""

import contextlib
import io
import logging
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from clicktide.pipeline.job import progress


class _Descriptor(io.TextIOBase):
    """Writes to wherever a descriptor leads at that moment.

    Libraries keep the `sys.stderr` of their import for good, so this stream never closes. Nor may
    a line that does not fit on the disk, or a terminal that has gone, end a run.
    """

    encoding = "utf-8"

    def __init__(self, number: int) -> None:
        self._number = number

    def fileno(self) -> int:
        return self._number

    def writable(self) -> bool:
        return True

    def write(self, text: str) -> int:
        with contextlib.suppress(OSError):
            os.write(self._number, text.encode(errors="replace"))
        return len(text)

    def close(self) -> None:
        pass


@contextlib.contextmanager
def diverted_to(log: Path | str = os.devnull) -> Iterator[None]:
    """Native code writes to the descriptors, so those are redirected too."""
    sys.stdout.flush()
    sys.stderr.flush()
    with contextlib.ExitStack() as stack:
        file = stack.enter_context(Path(log).open("ab", buffering=0))
        originals = {number: os.dup(number) for number in (1, 2)}
        for number, original in originals.items():
            stack.callback(os.close, original)
            stack.callback(os.dup2, original, number)
            os.dup2(file.fileno(), number)
        stack.enter_context(contextlib.redirect_stdout(_Descriptor(1)))
        stack.enter_context(contextlib.redirect_stderr(_Descriptor(2)))
        progress.setLevel(logging.INFO)
        for logger, number in ((logging.getLogger(), 2), (progress, originals[2])):
            handler = logging.StreamHandler(_Descriptor(number))
            logger.addHandler(handler)
            stack.callback(logger.removeHandler, handler)
        yield
