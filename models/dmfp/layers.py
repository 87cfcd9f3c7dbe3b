"""DMFP's layers."""

import math

import tensorflow as tf
import tf_keras as keras

from clicktide.models.inputs.lists import Lists, weighted_sums
from clicktide.models.layers.dense import dense


class TimeDecay(keras.layers.Layer):
    """Eq. 1: exp(-rate x age), with the rate learned and above zero. Ages are in days."""

    SPEED = 10.0
    """Lets the rate cross orders of magnitude within an epoch."""

    def __init__(self, rate: float = 0.002) -> None:
        super().__init__()
        start = keras.initializers.Constant(math.log(rate) / self.SPEED)
        self.log_rate = self.add_weight("log_rate", [], initializer=start)

    def call(self, ages: tf.Tensor) -> tf.Tensor:
        return tf.exp(-tf.exp(self.SPEED * self.log_rate) * ages)


class MultiHopAttention(keras.layers.Layer):
    """Eqs. 8 to 10: the long-term preference.

    A decay is never negative, so ReLU(W (decay v)) = decay ReLU(W v). The wide products are
    therefore taken once for each distinct item, not for each event.
    """

    def __init__(self, width: int, hops: int) -> None:
        super().__init__()
        self.hidden = dense(width, width, "relu", bias=False)
        self.hops = dense(width, hops, bias=False)

    def call(
        self,
        items: tf.Tensor,
        places: tf.Tensor,
        decay: tf.Tensor,
        owners: tf.Tensor,
        users: tf.Tensor,
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """An event is `items[place] * decay`. Returns [users, width] and A as [events, hops]."""
        logits = tf.gather(self.hops(self.hidden(items)), places) * decay[:, None]
        attention = Lists(owners, users).softmax(logits)
        weights = tf.reduce_mean(attention, 1) * decay
        return weighted_sums(items, places, weights, owners, users), attention


def redundancy_penalty(attention: tf.Tensor, owners: tf.Tensor, users: tf.Tensor) -> tf.Tensor:
    """Eq. 11: the squared Frobenius norm of A A' - I, for each user."""
    overlap = Lists(owners, users).sum(attention[:, :, None] * attention[:, None])
    return tf.reduce_sum(tf.square(overlap - tf.eye(attention.shape[1])), [1, 2])


class FeatureSelfAttention(keras.layers.Layer):
    """Eqs. 15 to 20: a weight for each feature of each recent event."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.target = dense(width, width)
        self.source = dense(width, width, bias=False)
        self.align = dense(width, width)

    def call(self, events: tf.Tensor, present: tf.Tensor) -> tf.Tensor:
        """[users, length, width] and [users, length] -> [users, width]"""
        _, length, width = events.shape
        events = tf.where(present[:, :, None], events, 0.0)
        flat = tf.reshape(events, [-1, width])
        targets = tf.reshape(self.target(flat), [-1, length, 1, width])
        sources = tf.reshape(self.source(flat), [-1, 1, length, width])
        # [users, i, j, width], normalised over j
        scores = self.align(tf.reshape(tf.tanh(targets + sources), [-1, width]))
        scores = tf.reshape(scores, [-1, length, length, width])
        scores += tf.where(present, 0.0, -1e9)[:, None, :, None]
        powers = tf.exp(scores - tf.stop_gradient(tf.reduce_max(scores, 2, keepdims=True)))
        attended = tf.reduce_sum(powers * events[:, None], 2) / tf.reduce_sum(powers, 2)
        counted = tf.cast(present, tf.float32)[:, :, None]
        return tf.reduce_sum(attended * counted, 1) / tf.maximum(tf.reduce_sum(counted, 1), 1.0)


class VerticalConvolution(keras.layers.Layer):
    """Eqs. 21 and 22: filters of length x 1 over each feature, then a dense layer."""

    def __init__(self, length: int, width: int, filters: int) -> None:
        super().__init__()
        self.filters = dense(length, filters, "relu")
        self.project = dense(width * filters, width, "relu")

    def call(self, events: tf.Tensor) -> tf.Tensor:
        """[users, length, width], zeros before a short history -> [users, width]"""
        _, length, width = events.shape
        maps = self.filters(tf.reshape(tf.transpose(events, [0, 2, 1]), [-1, length]))
        return self.project(tf.reshape(maps, [-1, width * self.filters.units]))


class ShortTermMixing(keras.layers.Layer):
    """Eq. 23."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.mix = dense(2 * width, width, "relu")
        # An empty history's preference is this bias. At 0 the ReLU would let it learn nothing.
        self.mix.bias.assign(tf.fill([width], 0.05))

    def call(self, attended: tf.Tensor, convolved: tf.Tensor) -> tf.Tensor:
        return self.mix(tf.concat([attended, convolved], 1))


class FusionGate(keras.layers.Layer):
    """Eqs. 24 and 25. The kernel holds W_s7 above W_s8."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.gate = dense(2 * width, width, "sigmoid")

    def call(self, long_term: tf.Tensor, short_term: tf.Tensor) -> tf.Tensor:
        gate = self.gate(tf.concat([long_term, short_term], 1))
        return gate * long_term + (1 - gate) * short_term
