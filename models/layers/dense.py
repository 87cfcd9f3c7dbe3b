"""Dense layers whose weights exist from the start."""

import tensorflow as tf
import tf_keras as keras

from clicktide.models.step import product


class Dense(keras.layers.Dense):
    """On [rows, inputs]. In a training step it may take its product in mixed precision."""

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        outputs = product(inputs, self.kernel)
        return self.activation(tf.nn.bias_add(outputs, self.bias) if self.use_bias else outputs)


def dense(inputs: int, units: int, activation: str | None = None, bias: bool = True) -> Dense:
    layer = Dense(units, activation, use_bias=bias)
    layer.build([None, inputs])
    return layer
