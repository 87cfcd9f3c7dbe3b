"""Dense layers whose weights exist from the start."""

import tf_keras as keras


def dense(
    inputs: int, units: int, activation: str | None = None, bias: bool = True
) -> keras.layers.Dense:
    layer = keras.layers.Dense(units, activation, use_bias=bias)
    layer.build([None, inputs])
    return layer
