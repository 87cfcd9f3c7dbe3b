"""Two XLA kernels for training, which gather, multiply and sum without a copy for each element.

Each is the other's gradient. Compiled together, XLA would make those copies after all.
"""

from collections.abc import Callable

import tensorflow as tf

SMALLEST = 2048
GROWTH = 1.3


def padded(values: tf.Tensor, fill: tf.Tensor | int = 0) -> tf.Tensor:
    """With one more row at least, to one of a few sizes: XLA compiles anew for every size."""
    rows = tf.shape(values)[0]
    sizes = tf.constant([int(SMALLEST * GROWTH**power) for power in range(52)])
    missing = tf.reduce_min(tf.where(sizes > rows, sizes, sizes[-1])) - rows
    edges = [[0, missing]] + [[0, 0]] * (values.shape.rank - 1)
    return tf.ensure_shape(tf.pad(values, edges, constant_values=fill), [None, *values.shape[1:]])


def dots(
    left: tf.Tensor, left_rows: tf.Tensor, right: tf.Tensor, right_rows: tf.Tensor, heads: int
) -> tf.Tensor:
    """[elements, heads]: the products of `left[left_row]` and `right[right_row]`, by head."""

    @tf.custom_gradient
    def run(left: tf.Tensor, right: tf.Tensor) -> tuple[tf.Tensor, Callable]:
        left, right = _unwatched(left, right)
        return _dots(left, left_rows, right, right_rows, heads), lambda slope: (
            _mix(right, right_rows, slope, left_rows, tf.shape(left)[0]),
            _mix(left, left_rows, slope, right_rows, tf.shape(right)[0]),
        )

    return run(left, right)


def mix(
    vectors: tf.Tensor, rows: tf.Tensor, weights: tf.Tensor, owners: tf.Tensor, count: tf.Tensor
) -> tf.Tensor:
    """[count, width]: each owner's sum of `vectors[row]`, with a weight for each head."""

    @tf.custom_gradient
    def run(vectors: tf.Tensor, weights: tf.Tensor) -> tuple[tf.Tensor, Callable]:
        vectors, weights = _unwatched(vectors, weights)
        return _mix(vectors, rows, weights, owners, count), lambda slope: (
            _mix(slope, owners, weights, rows, tf.shape(vectors)[0]),
            _dots(slope, owners, vectors, rows, weights.shape[1]),
        )

    return tf.ensure_shape(run(vectors, weights), [None, vectors.shape[1]])


def _unwatched(*inputs: tf.Tensor) -> list[tf.Tensor]:
    """Else a gradient tape would have the kernel write out all of its intermediate values."""
    return [tf.stop_gradient(values) for values in inputs]


@tf.function(jit_compile=True, autograph=False)
def _dots(
    left: tf.Tensor, left_rows: tf.Tensor, right: tf.Tensor, right_rows: tf.Tensor, heads: int
) -> tf.Tensor:
    products = tf.gather(left, left_rows) * tf.gather(right, right_rows)
    return tf.reduce_sum(tf.reshape(products, [tf.size(left_rows), heads, -1]), 2)


@tf.function(jit_compile=True, autograph=False)
def _mix(
    vectors: tf.Tensor, rows: tf.Tensor, weights: tf.Tensor, owners: tf.Tensor, count: tf.Tensor
) -> tf.Tensor:
    by_head = tf.reshape(tf.gather(vectors, rows), [tf.size(rows), tf.shape(weights)[1], -1])
    weighted = tf.reshape(by_head * tf.expand_dims(weights, 2), [tf.size(rows), -1])
    return tf.math.unsorted_segment_sum(weighted, owners, count)
