"""A GRU on TensorFlow's fused cell: one core op a step, and no cuDNN op in any export."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf
import tf_keras as keras

from clicktide.models.step import in_training_step

Steps = list[tf.Tensor]
Cell = dict[str, tf.Tensor]
"""One step's inputs and outputs, under the op's own names."""
_INPUTS = ("x", "h_prev", "w_ru", "w_c", "b_ru", "b_c")


class GRU(keras.layers.Layer):
    """r, u = sigmoid([x, h] W + b); c = tanh([x, r h] W_c + b_c); h' = u h + (1 - u) c."""

    def __init__(self, inputs: int, units: int) -> None:
        super().__init__()
        self.units = units
        self.gate_kernel = self.add_weight("gate_kernel", [inputs + units, 2 * units])
        self.gate_bias = self.add_weight("gate_bias", [2 * units], initializer="zeros")
        self.kernel = self.add_weight("kernel", [inputs + units, units])
        self.bias = self.add_weight("bias", [units], initializer="zeros")

    def step(self, inputs: tf.Tensor, hidden: tf.Tensor) -> tf.Tensor:
        return self._run([inputs], hidden)[0]

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        """[steps, lists, inputs] -> [steps, lists, units]. Padding at the end needs no mask."""
        return tf.stack(self._run(tf.unstack(inputs), tf.zeros([tf.shape(inputs)[1], self.units])))

    def over_lists(self, inputs: tf.Tensor, lengths: tf.Tensor, longest: int) -> tf.Tensor:
        """[elements, inputs] -> [elements, units], for flat lists.

        The longest lists go first, so each step works only on those that have not ended.
        """
        longest_first = tf.math.top_k(lengths, tf.size(lengths))
        starts = tf.gather(tf.cumsum(lengths, exclusive=True), longest_first.indices)
        # [steps, lists]
        steps = tf.range(longest)[:, None]
        going = steps < longest_first.values
        rows = tf.gather_nd(starts + steps, tf.where(going))
        sizes = tf.reduce_sum(tf.cast(going, tf.int32), 1)
        by_step = tf.split(tf.gather(inputs, rows), sizes, num=longest)
        hidden = self._run(by_step, tf.zeros([sizes[0], self.units]), shrinking=True)
        places = tf.scatter_nd(rows[:, None], tf.range(tf.size(rows)), tf.shape(rows))
        return tf.ensure_shape(tf.gather(tf.concat(hidden, 0), places), [None, self.units])

    def _run(self, steps: Steps, hidden: tf.Tensor, shrinking: bool = False) -> Steps:
        """With `shrinking`, a step may have fewer lists than the one before: its first."""
        weights = [w.value() for w in (self.gate_kernel, self.kernel, self.gate_bias, self.bias)]

        def forward(hidden: tf.Tensor, weights: Steps, steps: Steps) -> list[Cell]:
            cells = []
            for inputs in steps:
                if shrinking:
                    hidden = tf.slice(hidden, [0, 0], [tf.shape(inputs)[0], self.units])
                given = dict(zip(_INPUTS, (inputs, hidden, *weights), strict=True))
                cells.append(given | tf.raw_ops.GRUBlockCell(**given)._asdict())
                hidden = cells[-1]["h"]
            return cells

        if not in_training_step():
            return [cell["h"] for cell in forward(hidden, weights, steps)]

        @tf.custom_gradient
        def run(hidden: tf.Tensor, weights: Steps, steps: Steps) -> tuple[Steps, Callable]:
            cells = forward(hidden, weights, steps)
            return [cell["h"] for cell in cells], lambda *slopes: _back(cells, slopes, shrinking)

        return run(hidden, weights, steps)


def _back(
    cells: list[Cell], slopes: Sequence[tf.Tensor], shrinking: bool
) -> tuple[tf.Tensor, Steps, Steps]:
    """The gradients of the first state, the weights and each step's inputs.

    The weights' are taken for all steps in one product.
    """
    found: list[Any] = []
    for cell, slope in zip(cells[::-1], slopes[::-1], strict=True):
        slope = tf.convert_to_tensor(slope)
        if found:
            later = found[-1].d_h_prev
            if shrinking:
                later = tf.pad(later, [[0, tf.shape(slope)[0] - tf.shape(later)[0]], [0, 0]])
            slope += later
        given = {name: values for name, values in cell.items() if name != "h"}
        found.append(tf.raw_ops.GRUBlockCellGrad(**given, d_h=slope))
    found.reverse()
    x, h, r = (tf.concat([cell[name] for cell in cells], 0) for name in ("x", "h_prev", "r"))
    d_x, d_h, d_c, d_ru = zip(*found, strict=True)
    d_c, d_ru = tf.concat(d_c, 0), tf.concat(d_ru, 0)
    d_w_ru = tf.matmul(tf.concat([x, h], 1), d_ru, transpose_a=True)
    d_w_c = tf.matmul(tf.concat([x, h * r], 1), d_c, transpose_a=True)
    return d_h[0], [d_w_ru, d_w_c, tf.reduce_sum(d_ru, 0), tf.reduce_sum(d_c, 0)], list(d_x)


@tf.RegisterGradient("GRUBlockCell")
def _cell_gradient(op: tf.Operation, *slopes: tf.Tensor) -> Steps:
    cell = dict(zip((*_INPUTS, *"ruch"), (*op.inputs, *op.outputs), strict=True))
    d_h, d_weights, d_x = _back([cell], slopes[3:], shrinking=False)
    return [*d_x, d_h, *d_weights]
