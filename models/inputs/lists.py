"""Lists of unequal length, held flat. `owners` says which list each element is in."""

from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from clicktide.models.step import in_training_step


class Lists(NamedTuple):
    """Sums over lists. They are ten times as fast where each list's elements lie together."""

    owners: tf.Tensor
    size: tf.Tensor  # the number of lists
    ordered: bool = True

    def sum(self, values: tf.Tensor) -> tf.Tensor:
        """[elements, ...] -> [lists, ...]; zeros for an empty list."""
        if not self.ordered:
            return tf.math.unsorted_segment_sum(values, self.owners, self.size)
        sums = tf.math.segment_sum(values, self.owners)
        missing = [[0, self.size - tf.shape(sums)[0]]] + [[0, 0]] * (values.shape.rank - 1)
        return tf.ensure_shape(tf.pad(sums, missing), [None, *values.shape[1:]])

    def spread(self, values: tf.Tensor) -> tf.Tensor:
        """[lists, ...] -> [elements, ...]"""
        if not in_training_step():
            return tf.gather(values, self.owners)

        @tf.custom_gradient
        def gather(values: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
            return tf.gather(values, self.owners), lambda slope: self.sum(tf.identity(slope))

        return gather(values)

    def mean(self, values: tf.Tensor) -> tf.Tensor:
        """[elements, width] -> [lists, width]; zeros for an empty list."""
        return self.sum(values) / tf.maximum(self.sum(tf.ones_like(values[:, :1])), 1.0)

    def softmax(self, logits: tf.Tensor) -> tf.Tensor:
        """Over the elements of each list, for each column."""
        fixed = tf.stop_gradient(logits)
        if self.ordered:
            highest = tf.math.segment_max(fixed, self.owners)
        else:
            highest = tf.math.unsorted_segment_max(fixed, self.owners, self.size)
        powers = tf.exp(logits - tf.gather(highest, self.owners))
        return powers / self.spread(self.sum(powers))


def spans(starts: tf.Tensor, lengths: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The indices of all the ranges, joined, and their owners."""
    rows = tf.raw_ops.RaggedRange(
        starts=starts, limits=starts + lengths, deltas=1, Tsplits=tf.int32
    )
    return rows.rt_dense_values, owners_of(lengths)


def owners_of(lengths: tf.Tensor) -> tf.Tensor:
    """[2, 0, 1] -> [0, 0, 2]"""
    # An element's owner is the number of lists that end at or before it.
    stops, total = tf.cumsum(lengths), tf.reduce_sum(lengths)
    return tf.cumsum(tf.math.unsorted_segment_sum(tf.ones_like(stops), stops, total + 1))[:-1]


def take_or_zero(values: tf.Tensor, rows: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
    """`values[rows]` where the mask holds, and zeros elsewhere."""
    padded = tf.pad(values, [[1, 0]] + [[0, 0]] * (values.shape.rank - 1))
    return tf.gather(padded, tf.where(mask, rows + 1, 0))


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
