"""Brings numbers of any scale to about zero mean and unit variance."""

import numpy as np
import tensorflow as tf
import tf_keras as keras

LIMIT = 6.0


class Standardize(keras.layers.Layer):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.mean = self.add_weight("mean", [width], initializer="zeros", trainable=False)
        self.scale = self.add_weight("scale", [width], initializer="ones", trainable=False)

    def adapt(self, sample: np.ndarray) -> None:
        spread = sample.std(axis=0, dtype=np.float64)
        self.mean.assign(sample.mean(axis=0, dtype=np.float64).astype(np.float32))
        self.scale.assign(1 / np.where(spread > 1e-6, spread, 1).astype(np.float32))

    def call(self, numbers: tf.Tensor) -> tf.Tensor:
        return tf.minimum(tf.maximum((numbers - self.mean) * self.scale, -LIMIT), LIMIT)
