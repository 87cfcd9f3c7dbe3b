"""A GRU on TensorFlow's fused cell: one core op a step, and no cuDNN op in any export."""

import tensorflow as tf
import tf_keras as keras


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
        hidden = self._run(by_step, tf.zeros([tf.size(lengths), self.units]), tf.unstack(sizes))
        places = tf.scatter_nd(rows[:, None], tf.range(tf.size(rows)), tf.shape(rows))
        return tf.ensure_shape(tf.gather(tf.concat(hidden, 0), places), [None, self.units])

    def _run(
        self, steps: list[tf.Tensor], hidden: tf.Tensor, sizes: list[tf.Tensor] | None = None
    ) -> list[tf.Tensor]:
        weights = {
            "w_ru": self.gate_kernel.value(),
            "b_ru": self.gate_bias.value(),
            "w_c": self.kernel.value(),
            "b_c": self.bias.value(),
        }
        outputs = []
        for step, inputs in enumerate(steps):
            if sizes:
                hidden = tf.slice(hidden, [0, 0], [sizes[step], self.units])
            hidden = tf.raw_ops.GRUBlockCell(x=inputs, h_prev=hidden, **weights).h
            outputs.append(hidden)
        return outputs


@tf.RegisterGradient("GRUBlockCell")
def _cell_gradient(op: tf.Operation, *output_gradients: tf.Tensor) -> list[tf.Tensor]:
    x, h_prev, w_ru, w_c, b_ru, b_c = op.inputs
    r, u, c, _ = op.outputs
    d_x, d_h_prev, d_c, d_ru = tf.raw_ops.GRUBlockCellGrad(
        x=x, h_prev=h_prev, w_ru=w_ru, w_c=w_c, b_ru=b_ru, b_c=b_c, r=r, u=u, c=c,
        d_h=output_gradients[3],
    )  # fmt: skip
    d_w_ru = tf.matmul(tf.concat([x, h_prev], 1), d_ru, transpose_a=True)
    d_w_c = tf.matmul(tf.concat([x, h_prev * r], 1), d_c, transpose_a=True)
    return [d_x, d_h_prev, d_w_ru, d_w_c, tf.reduce_sum(d_ru, 0), tf.reduce_sum(d_c, 0)]
