"""Keeps a run's peak memory that of its largest stage, and its garbage collections short."""

import contextlib
import ctypes
import gc
from collections.abc import Iterator


@contextlib.contextmanager
def lasting_objects() -> Iterator[None]:
    """What is made inside, such as TensorFlow's modules, is not collected until `gc.unfreeze`."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        if collecting:
            gc.enable()


def release() -> None:
    """Keras models are held by cycles, and glibc keeps what many threads have freed."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
