"""Scaled dot-product attention (CAEN's eq. 2), each head on its own slice of the width."""

import numpy as np
import tensorflow as tf

from clicktide.models.inputs.lists import Lists


def attend_to_lists(
    queries: tf.Tensor, keys: tf.Tensor, values: tf.Tensor, lists: Lists, heads: int
) -> tuple[tf.Tensor, tf.Tensor]:
    """Each query attends to its own flat list. An empty list gives zeros.

    Takes [lists, width] and [elements, width]. Returns [lists, width] and the weights,
    [elements, heads].
    """
    size = queries.shape[1] // heads
    # Multiplying by this sums within each head; by its transpose, spreads over it. Both are
    # several times as fast as a reduction or a broadcast over so short an axis.
    by_head = np.repeat(np.eye(heads, dtype=np.float32), size, axis=0)
    logits = tf.matmul(lists.spread(queries) * keys, by_head * size**-0.5)
    weights = lists.softmax(logits)
    weighted = tf.matmul(weights, by_head.T) * values
    return lists.sum(weighted), weights
