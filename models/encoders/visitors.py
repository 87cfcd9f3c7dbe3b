"""Item encoders over an item's last users, uncut by states: group III of CAEN's section 4.1.2."""

import tensorflow as tf
import tf_keras as keras

from clicktide.models.encoders.parts import (
    IntervalEmbedding,
    last_step,
    masked_softmax,
    mean_of_steps,
)
from clicktide.models.encoders.recurrent import GRUA
from clicktide.models.inputs.parsing import Tensors
from clicktide.models.layers.dense import dense
from clicktide.models.layers.gru import GRU


class VisitorEncoder(keras.layers.Layer):
    """`encode` runs once for each item, at export, and `call` for each row."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.width = 2 * width

    def encode(self, visitors: tf.Tensor, ages: tf.Tensor, mask: tf.Tensor) -> Tensors:
        """[steps, items, ...], oldest first and with zeros at the end -> tensors by item."""
        raise NotImplementedError

    def call(self, users: tf.Tensor, by_row: Tensors) -> list[tf.Tensor]:
        """The inputs to the MLP, [rows, width] in all."""
        raise NotImplementedError


class TopoLSTM(VisitorEncoder):
    """Wang et al., ICDM 2017: an LSTM with two forget gates, and the mean of its states.

    One gate is for a user's precedents, and one for the mean of the other earlier users. Without
    a social graph, the only precedent is the user just before.
    """

    def __init__(self, width: int, heads: int) -> None:
        super().__init__(width, heads)
        self.gates = dense(3 * width, 5 * width)

    def encode(self, visitors: tf.Tensor, ages: tf.Tensor, mask: tf.Tensor) -> Tensors:
        hidden = cell = other_hidden = other_cell = tf.zeros_like(visitors[0])
        states = []
        for step, visitor in enumerate(tf.unstack(visitors)):
            logits = self.gates(tf.concat([visitor, hidden, other_hidden], 1))
            *gates, new = tf.split(logits, 5, axis=1)
            enter, keep, keep_others, show = map(tf.sigmoid, gates)
            next_cell = enter * tf.tanh(new) + keep * cell + keep_others * other_cell
            if step:
                other_hidden += (hidden - other_hidden) / step
                other_cell += (cell - other_cell) / step
            hidden, cell = show * tf.tanh(next_cell), next_cell
            states.append(hidden)
        return {"audience": mean_of_steps(tf.stack(states), mask)}

    def call(self, users: tf.Tensor, by_row: Tensors) -> list[tf.Tensor]:
        return [by_row["audience"], by_row["audience"] * users]


class DIB(VisitorEncoder):
    """The dynamic item block of Guo et al., IJCAI 2019: sum(softmax(user v) v) over visitors v."""

    def encode(self, visitors: tf.Tensor, ages: tf.Tensor, mask: tf.Tensor) -> Tensors:
        return {
            "visitors": tf.transpose(visitors, [1, 0, 2]),
            "mask": tf.cast(tf.transpose(mask), tf.float32),
        }

    def call(self, users: tf.Tensor, by_row: Tensors) -> list[tf.Tensor]:
        visitors = by_row["visitors"]
        weights = masked_softmax(tf.reduce_sum(visitors * users[:, None], 2), by_row["mask"])
        alike = tf.reduce_sum(weights[:, :, None] * visitors, 1)
        return [alike, alike * users]


class IBGRUA(VisitorEncoder):
    """IB-GRUA: a GRU over the visitors, which the user attends to."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__(width, heads)
        self.grua = GRUA(width, width, width, heads)

    def encode(self, visitors: tf.Tensor, ages: tf.Tensor, mask: tf.Tensor) -> Tensors:
        return self.grua.encode(visitors, mask)

    def call(self, users: tf.Tensor, by_row: Tensors) -> list[tf.Tensor]:
        return self.grua(users, by_row, tf.stack([tf.shape(users)[0], 1]))


class TIEN(IBGRUA):
    """After Li et al., CIKM 2020: IB-GRUA, made aware of time.

    Each visitor has its age's interval added, the query is steadied by the visitors' mean, and a
    second GRU over the intervals alone follows the item's popularity.
    """

    def __init__(self, width: int, heads: int) -> None:
        super().__init__(width, heads)
        self.width = 3 * width
        self.time = IntervalEmbedding(width)
        self.evolution = GRU(width, width)

    def encode(self, visitors: tf.Tensor, ages: tf.Tensor, mask: tf.Tensor) -> Tensors:
        times = self.time(ages)
        return super().encode(visitors + times, ages, mask) | {
            "mean": mean_of_steps(visitors, mask),
            "evolution": last_step(self.evolution(times), mask),
        }

    def call(self, users: tf.Tensor, by_row: Tensors) -> list[tf.Tensor]:
        return [*super().call(users + by_row["mean"], by_row), by_row["evolution"]]
