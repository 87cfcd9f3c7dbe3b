"""Encoders that run a GRU over the events."""

import tensorflow as tf

from clicktide.models.encoders.base import History, HistoryEncoder, Sizes, Summary
from clicktide.models.encoders.parts import (
    MultiHeadAttention,
    last_step,
    masked_softmax,
    on_last_axis,
)
from clicktide.models.inputs.parsing import Tensors
from clicktide.models.layers.dense import dense
from clicktide.models.layers.gru import GRU


class GRUA(MultiHeadAttention):
    """UB-GRUA (CAEN's section 4.1.2): a GRU over the events, which the target attends to."""

    def __init__(self, event_width: int, target_width: int, width: int, heads: int) -> None:
        gru = GRU(event_width, width)
        super().__init__(target_width, width, width, heads, width)
        self.gru, self.width = gru, 2 * width

    def encode(self, events: tf.Tensor, mask: tf.Tensor) -> Tensors:
        """[steps, lists, event_width], oldest first and padded at the end -> tensors by list."""
        return self.remember(self.gru(tf.where(mask[:, :, None], events, 0.0)), mask)

    def call(self, targets: tf.Tensor, encoded: Tensors, shape: tf.Tensor) -> list[tf.Tensor]:
        """The inputs to the MLP. The rows are `shape`: [lists, targets]."""
        queries = self.query(targets)
        interest = self.attend(queries, encoded, shape)
        return [interest, interest * queries]


class GRU4Rec(Summary):
    """Hidasi et al., ICLR 2016: a GRU's last state, through a dense layer."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__(sizes)
        self.gru = GRU(sizes.event, sizes.width)
        self.out = dense(sizes.width, sizes.event)

    def summarize(self, history: History) -> tf.Tensor:
        events, _, mask = history.padded(self.steps)
        return self.out(last_step(self.gru(events), mask))


class DIEN(HistoryEncoder):
    """Zhou et al., AAAI 2019, without its auxiliary loss: a GRU, and an AUGRU over its states.

    a = softmax(h W target). The AUGRU is a GRU whose update gate is scaled by a.
    """

    def __init__(self, sizes: Sizes) -> None:
        super().__init__(sizes)
        self.gru = GRU(sizes.event, sizes.width)
        self.key = dense(sizes.width, sizes.event, bias=False)
        # The AUGRU's reset gate, update gate and candidate, from its input and from its state.
        self.from_input = dense(sizes.width, 3 * sizes.width)
        self.from_state = dense(sizes.width, 3 * sizes.width, bias=False)
        self.out = dense(sizes.width, sizes.event, bias=False)

    def encode(self, history: History) -> Tensors:
        events, _, mask = history.padded(self.steps)
        hidden = tf.transpose(self.gru(events), [1, 0, 2])
        return {
            "keys": on_last_axis(self.key, hidden),
            "inputs": on_last_axis(self.from_input, hidden),
            "mask": tf.cast(tf.transpose(mask), tf.float32)[:, None],
        }

    def interest(self, targets: tf.Tensor, encoded: Tensors, shape: tf.Tensor) -> tf.Tensor:
        grouped = tf.reshape(targets, tf.concat([shape, [self.event]], 0))
        # [users, candidates, steps]. Padding has a weight of 0, which leaves the state as it is.
        logits = tf.matmul(grouped, encoded["keys"], transpose_b=True)
        weights = masked_softmax(logits, encoded["mask"])
        state = tf.zeros(tf.concat([shape, [self.gru.units]], 0))
        for inputs, weight in zip(
            tf.unstack(encoded["inputs"][:, None], self.steps, axis=2),
            tf.unstack(weights[..., None], self.steps, axis=2),
            strict=True,
        ):
            x_reset, x_update, x_new = tf.split(inputs, 3, axis=2)
            h_reset, h_update, h_new = tf.split(on_last_axis(self.from_state, state), 3, axis=2)
            new = tf.tanh(x_new + tf.sigmoid(x_reset + h_reset) * h_new)
            state += weight * tf.sigmoid(x_update + h_update) * (new - state)
        return self.out(tf.reshape(state, [-1, self.gru.units]))
