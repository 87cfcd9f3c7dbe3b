"""Encoders that weigh the events by attention."""

import tensorflow as tf
import tf_keras as keras

from clicktide.models.dmfp.layers import TimeDecay
from clicktide.models.encoders.base import History, HistoryEncoder, Sizes, Summary
from clicktide.models.encoders.parts import (
    IntervalEmbedding,
    MultiHeadAttention,
    masked_softmax,
    on_last_axis,
)
from clicktide.models.inputs.lists import Lists
from clicktide.models.inputs.parsing import Tensors
from clicktide.models.layers.dense import dense


class DIN(HistoryEncoder):
    """Zhou et al., KDD 2018: sum(w e), w = MLP([e, target, e target]). There is no softmax."""

    UNITS = 36

    def __init__(self, sizes: Sizes) -> None:
        super().__init__(sizes)
        self.from_event = dense(sizes.event, self.UNITS)
        self.from_target = dense(sizes.event, self.UNITS, bias=False)
        self.from_product = dense(sizes.event, self.UNITS, bias=False)
        self.activation = dense(self.UNITS, 1)

    def encode(self, history: History) -> Tensors:
        events, _, _ = history.latest(self.steps)
        return {"events": events, "hidden": on_last_axis(self.from_event, events)}

    def interest(self, targets: tf.Tensor, encoded: Tensors, shape: tf.Tensor) -> tf.Tensor:
        # [users, candidates, steps, ...]. Padding is zeros, so its weight does not matter.
        grouped = tf.reshape(targets, tf.concat([shape, [1, self.event]], 0))
        hidden = tf.expand_dims(encoded["hidden"], 1) + on_last_axis(self.from_target, grouped)
        hidden += on_last_axis(self.from_product, tf.expand_dims(encoded["events"], 1) * grouped)
        weights = tf.squeeze(on_last_axis(self.activation, tf.nn.relu(hidden)), 3)
        return tf.reshape(tf.matmul(weights, encoded["events"]), [-1, self.event])


class LayerNorm(keras.layers.Layer):
    """Keras's own would put a fused batch normalisation op into the export."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.gain = self.add_weight("gain", [width], initializer="ones")
        self.bias = self.add_weight("bias", [width], initializer="zeros")

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        centred = inputs - tf.reduce_mean(inputs, 1, keepdims=True)
        variance = tf.reduce_mean(tf.square(centred), 1, keepdims=True)
        return centred * tf.math.rsqrt(variance + 1e-6) * self.gain + self.bias


class TransformerBlock(MultiHeadAttention):
    """y = norm(x + attention(x)), then norm(y + feed_forward(y))."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__(sizes.event, sizes.event, sizes.width, sizes.heads, sizes.event)
        self.hidden = dense(sizes.event, sizes.width, "relu")
        self.back = dense(sizes.width, sizes.event)
        self.norms = [LayerNorm(sizes.event), LayerNorm(sizes.event)]

    def call(self, inputs: tf.Tensor, remembered: Tensors, shape: tf.Tensor) -> tf.Tensor:
        attended = self.norms[0](inputs + self.attend(self.query(inputs), remembered, shape))
        return self.norms[1](attended + self.back(self.hidden(attended)))


class ATRank(HistoryEncoder):
    """Zhou et al., AAAI 2018: the events attend to each other, then the candidate to them.

    An event's time is the vector of its age's interval, added to its own.
    """

    def __init__(self, sizes: Sizes) -> None:
        super().__init__(sizes)
        self.time = self.time_layer()
        self.among_events, self.with_target = TransformerBlock(sizes), TransformerBlock(sizes)

    def time_layer(self) -> keras.layers.Layer:
        return IntervalEmbedding(self.event)

    def dated(self, events: tf.Tensor, ages: tf.Tensor) -> tf.Tensor:
        return events + self.time(ages)

    def encode(self, history: History) -> Tensors:
        events, ages, mask = history.padded(self.steps)
        events = self.dated(events, ages)
        # [users * steps, event]
        flat = tf.reshape(tf.transpose(events, [1, 0, 2]), [-1, self.event])
        shape = tf.stack([tf.size(history.lengths), self.steps])
        flat = self.among_events(flat, self.among_events.remember(events, mask), shape)
        events = tf.transpose(tf.reshape(flat, [-1, self.steps, self.event]), [1, 0, 2])
        return self.with_target.remember(events, mask)

    def interest(self, targets: tf.Tensor, encoded: Tensors, shape: tf.Tensor) -> tf.Tensor:
        return self.with_target(targets, encoded, shape)


class ATRankT(ATRank):
    """ATRank_T (DMFP's section V-B): the decay of DMFP's eq. 1 in place of the intervals."""

    def time_layer(self) -> keras.layers.Layer:
        return TimeDecay()

    def dated(self, events: tf.Tensor, ages: tf.Tensor) -> tf.Tensor:
        return events * self.time(ages)[:, :, None]


class SHAN(Summary):
    """SHAN* (Ying et al., IJCAI 2018, as in DMFP's section V-A): two attentions, with decay.

    Each weighs x by softmax(user ReLU(W x + b)). The first reads all events. The second reads the
    first one's result and the last L events.
    """

    reads_user = True

    def __init__(self, sizes: Sizes) -> None:
        super().__init__(sizes)
        self.long_decay, self.short_decay = TimeDecay(), TimeDecay()
        self.long_key = dense(sizes.event, sizes.width, "relu")
        self.short_key = dense(sizes.event, sizes.width, "relu")

    def summarize(self, history: History) -> tf.Tensor:
        lists = Lists(history.owners, tf.size(history.lengths))
        events = history.events() * self.long_decay(history.ages)[:, None]
        logits = tf.reduce_sum(self.long_key(events) * lists.spread(history.users), 1)
        weights = lists.softmax(logits)[:, None]
        long_term = lists.sum(weights * events)

        recent, ages, present = history.latest(self.short)
        # [users, 1 + short, event]
        both = tf.concat([long_term[:, None], recent * self.short_decay(ages)[:, :, None]], 1)
        mask = tf.pad(tf.cast(present, tf.float32), [[0, 0], [1, 0]], constant_values=1.0)
        logits = tf.reduce_sum(
            on_last_axis(self.short_key, both) * tf.expand_dims(history.users, 1), 2
        )
        return tf.reduce_sum(masked_softmax(logits, mask)[:, :, None] * both, 1)
