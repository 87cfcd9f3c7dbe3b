"""Scaled dot-product attention (CAEN's eq. 2), each head on its own slice of the width."""

import numpy as np
import tensorflow as tf

from clicktide.models.inputs.lists import Lists
from clicktide.models.layers import fused
from clicktide.models.step import in_training_step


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
    return lists.sum(tf.matmul(weights, by_head.T) * values), weights


def attend_to_shared(
    queries: tf.Tensor,
    keys: tf.Tensor,
    values: tf.Tensor,
    places: tf.Tensor,
    owners: tf.Tensor,
    heads: int,
) -> tf.Tensor:
    """The same, where an element's key and value are `keys[place]` and `values[place]`."""
    count = tf.shape(queries)[0]
    if not in_training_step():
        keys, values = tf.gather(keys, places), tf.gather(values, places)
        return attend_to_lists(queries, keys, values, Lists(owners, count), heads)[0]
    # The elements that pad belong to one more list, which is cut off again.
    queries = fused.padded(queries * (queries.shape[1] // heads) ** -0.5)
    owners, places = fused.padded(owners, count), fused.padded(places)
    logits = fused.dots(queries, owners, fused.padded(keys), places, heads)
    weights = Lists(owners, tf.shape(queries)[0]).softmax(logits)
    attended = fused.mix(fused.padded(values), places, weights, owners, tf.shape(queries)[0])
    return tf.ensure_shape(tf.slice(attended, [0, 0], [count, -1]), [None, values.shape[1]])
