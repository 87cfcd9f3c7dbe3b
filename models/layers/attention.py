"""Scaled dot-product attention (CAEN's eq. 2), each head on its own slice of the width."""

import numpy as np
import tensorflow as tf

from clicktide.models.inputs.lists import softmax_by_owner


def attend_to_lists(
    queries: tf.Tensor, keys: tf.Tensor, values: tf.Tensor, owners: tf.Tensor, heads: int
) -> tuple[tf.Tensor, tf.Tensor]:
    """Each query attends to its own flat list. An empty list gives zeros.

    Takes [lists, width] and [elements, width]. Returns [lists, width] and the weights,
    [elements, heads].
    """
    count, size = tf.shape(queries)[0], queries.shape[1] // heads
    # Multiplying by this sums within each head; by its transpose, spreads over it. Both are
    # several times as fast as a reduction or a broadcast over so short an axis.
    by_head = np.repeat(np.eye(heads, dtype=np.float32), size, axis=0)
    logits = tf.matmul(tf.gather(queries, owners) * keys, by_head * size**-0.5)
    weights = softmax_by_owner(logits, owners, count)
    weighted = tf.matmul(weights, by_head.T) * values
    return tf.math.unsorted_segment_sum(weighted, owners, count), weights
