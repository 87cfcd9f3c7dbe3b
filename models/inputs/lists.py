"""Lists of unequal length, held flat. `owners` says which list each element is in."""

import tensorflow as tf


def spans(starts: tf.Tensor, lengths: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The indices of all the ranges, joined, and their owners."""
    rows = tf.raw_ops.RaggedRange(
        starts=starts, limits=starts + lengths, deltas=1, Tsplits=tf.int32
    )
    return rows.rt_dense_values, owners_of(lengths)


def owners_of(lengths: tf.Tensor) -> tf.Tensor:
    """[2, 0, 1] -> [0, 0, 2]"""
    stops = tf.expand_dims(tf.cumsum(lengths), 0)
    elements = tf.expand_dims(tf.range(tf.reduce_sum(lengths)), 0)
    return tf.squeeze(tf.raw_ops.UpperBound(sorted_inputs=stops, values=elements), 0)


def take_or_zero(values: tf.Tensor, rows: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
    """`values[rows]` where the mask holds, and zeros elsewhere."""
    padded = tf.pad(values, [[1, 0]] + [[0, 0]] * (values.shape.rank - 1))
    return tf.gather(padded, tf.where(mask, rows + 1, 0))


def softmax_by_owner(logits: tf.Tensor, owners: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
    """Softmax over the elements of each list, for each column."""
    highest = tf.math.unsorted_segment_max(tf.stop_gradient(logits), owners, count)
    powers = tf.exp(logits - tf.gather(highest, owners))
    return powers / tf.gather(tf.math.unsorted_segment_sum(powers, owners, count), owners)


def mean_by_owner(values: tf.Tensor, owners: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
    """[elements, width] -> [lists, width]; zeros for an empty list."""
    sizes = tf.math.unsorted_segment_sum(tf.ones_like(values[:, :1]), owners, count)
    return tf.math.unsorted_segment_sum(values, owners, count) / tf.maximum(sizes, 1.0)


def pad_last(lengths: tf.Tensor, steps: int) -> tuple[tf.Tensor, tf.Tensor]:
    """The rows of each list's last elements, and a mask, as [steps, lists]. Padding comes last."""
    kept, places = tf.minimum(lengths, steps), tf.range(steps)[:, None]
    return tf.cumsum(lengths) - kept + places, places < kept


def weighted_sums(
    vectors: tf.Tensor, places: tf.Tensor, weights: tf.Tensor, owners: tf.Tensor, count: tf.Tensor
) -> tf.Tensor:
    """Each list's sum of `weight * vectors[place]`, with no copy of a vector for each element."""
    mixture = tf.SparseTensor(
        tf.cast(tf.stack([owners, places], 1), tf.int64),
        weights,
        tf.cast(tf.stack([count, tf.shape(vectors)[0]]), tf.int64),
    )
    return tf.ensure_shape(
        tf.sparse.sparse_dense_matmul(mixture, vectors), [None, vectors.shape[1]]
    )
