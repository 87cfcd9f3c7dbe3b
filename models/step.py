"""What a training step does differently for speed. None of it reaches an export."""

import contextlib
import os
from collections.abc import Iterator
from contextvars import ContextVar
from pathlib import Path

import tensorflow as tf

WIDE = 64
"""For a narrower product, the casts to bfloat16 cost more than they save."""

_precision: ContextVar[tf.DType | None] = ContextVar("precision", default=None)


@contextlib.contextmanager
def training_step(precision: tf.DType) -> Iterator[None]:
    """Applies to what is traced inside it. `precision` is that of wide matrix products."""
    token = _precision.set(precision)
    try:
        yield
    finally:
        _precision.reset(token)


def in_training_step() -> bool:
    return _precision.get() is not None


def has_bfloat16() -> bool:
    """Whether what trains has instructions for it. Without them it is slower than float32."""
    if gpus := tf.config.get_visible_devices("GPU"):
        details = map(tf.config.experimental.get_device_details, gpus)
        return all(gpu.get("compute_capability", (0, 0)) >= (8, 0) for gpu in details)
    processor = Path("/proc/cpuinfo")
    if os.environ.get("TF_ENABLE_ONEDNN_OPTS") == "0" or not processor.exists():
        return False
    return "avx512_bf16" in processor.read_text()


def product(left: tf.Tensor, right: tf.Tensor, transpose: bool = False) -> tf.Tensor:
    """`left` times `right` or its transpose, as float32.

    bfloat16 has the range of float32, so the loss needs no scaling.
    """
    precision = _precision.get()
    if precision is None or any(size is not None and size < WIDE for size in right.shape):
        return tf.matmul(left, right, transpose_b=transpose)
    left, right = tf.cast(left, precision), tf.cast(right, precision)
    return tf.cast(tf.matmul(left, right, transpose_b=transpose), tf.float32)
