"""Layers that several encoders share."""

from collections.abc import Iterable

import numpy as np
import tensorflow as tf
import tf_keras as keras

from clicktide.models.inputs.parsing import Tensors
from clicktide.models.layers.dense import dense

MASKED = -1e9


def on_last_axis(layer: keras.layers.Dense, inputs: tf.Tensor) -> tf.Tensor:
    """A dense layer as one matrix product, whatever the inputs' rank."""
    outputs = layer(tf.reshape(inputs, [-1, inputs.shape[-1]]))
    outputs = tf.reshape(outputs, tf.concat([tf.shape(inputs)[:-1], [layer.units]], 0))
    return tf.ensure_shape(outputs, [*inputs.shape[:-1], layer.units])


def masked_softmax(logits: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
    """Over the last axis. The mask holds 1 and 0, and without any 1 all weights are 0."""
    return tf.nn.softmax(logits + (1 - mask) * MASKED) * mask


def mean_of_steps(values: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
    """[steps, lists, width] and [steps, lists] -> [lists, width]; zeros for an empty list."""
    counted = tf.cast(mask, tf.float32)[:, :, None]
    return tf.reduce_sum(values * counted, 0) / tf.maximum(tf.reduce_sum(counted, 0), 1.0)


def last_step(values: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
    """Likewise, each list's last value."""
    lengths = tf.reduce_sum(tf.cast(mask, tf.int32), 0)
    return mean_of_steps(values, tf.range(1, values.shape[0] + 1)[:, None] == lengths)


class MultiHeadAttention(keras.layers.Layer):
    """CAEN's eq. 3 over padded lists, each of which serves a group of queries."""

    def __init__(self, query: int, memory: int, width: int, heads: int, outputs: int) -> None:
        super().__init__()
        self.heads, self.size = heads, width // heads
        self.query = dense(query, width, bias=False)
        self.key = dense(memory, width, bias=False)
        self.value = dense(memory, width, bias=False)
        self.out = dense(width, outputs, bias=False)

    def remember(self, memory: tf.Tensor, mask: tf.Tensor) -> Tensors:
        """[steps, lists, memory] and [steps, lists] -> tensors by list."""
        steps, _, width = memory.shape
        memory = tf.reshape(memory * tf.cast(mask, tf.float32)[:, :, None], [-1, width])

        def by_head(flat: tf.Tensor) -> tf.Tensor:
            # [steps * lists, width] -> [lists, heads, steps, size]
            return tf.transpose(tf.reshape(flat, [steps, -1, self.heads, self.size]), [1, 2, 0, 3])

        return {
            "keys": by_head(self.key(memory) * self.size**-0.5),
            "values": by_head(self.value(memory)),
            "mask": tf.where(tf.transpose(mask), 0.0, MASKED)[:, None, None, :],
        }

    def attend(self, queries: tf.Tensor, remembered: Tensors, shape: tf.Tensor) -> tf.Tensor:
        """Projected queries, flat over `shape`: [lists, queries]. An empty list gives zeros."""
        # [lists, heads, queries, size]
        split = tf.reshape(queries, tf.concat([shape, [self.heads, self.size]], 0))
        split = tf.transpose(split, [0, 2, 1, 3])
        weights = tf.nn.softmax(
            tf.matmul(split, remembered["keys"], transpose_b=True) + remembered["mask"]
        )
        attended = tf.transpose(tf.matmul(weights, remembered["values"]), [0, 2, 1, 3])
        return self.out(tf.reshape(attended, [-1, self.heads * self.size]))


class IntervalEmbedding(keras.layers.Layer):
    """A vector for each interval of age, in days: [0, 1), [1, 2), [2, 4) and so on."""

    EDGES = np.float32(2) ** np.arange(12, dtype=np.float32)

    def __init__(self, width: int) -> None:
        super().__init__()
        shape = [len(self.EDGES) + 1, width]
        self.vectors = self.add_weight("vectors", shape, initializer="random_normal")

    def call(self, ages: tf.Tensor) -> tf.Tensor:
        intervals = tf.reduce_sum(tf.cast(ages[..., None] >= self.EDGES, tf.int32), -1)
        return tf.gather(self.vectors.value(), intervals)


class WindowPooling(keras.layers.Layer):
    """Filters over windows of consecutive events, and each filter's highest response.

    A window starts at each event, and reads zeros past the newest.
    """

    def __init__(self, event: int, heights: Iterable[int], filters: int) -> None:
        super().__init__()
        self.filters = [dense(height * event, filters, "relu") for height in heights]
        self.width = filters * len(self.filters)

    def call(self, events: tf.Tensor, present: tf.Tensor) -> tf.Tensor:
        """[users, length, event], zeros where not present -> [users, width]"""
        _, length, event = events.shape
        responses = []
        for filters in self.filters:
            height = filters.kernel.shape[0] // event
            padded = tf.pad(events, [[0, 0], [0, height - 1], [0, 0]])
            windows = tf.concat([padded[:, n : n + length] for n in range(height)], 2)
            responses.append(on_last_axis(filters, windows))
        return tf.reduce_max(tf.where(present[:, :, None], tf.concat(responses, 2), 0.0), 1)
