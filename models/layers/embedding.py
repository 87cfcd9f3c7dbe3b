"""An embedding table that holds its own vocabulary."""

import numpy as np
import tensorflow as tf
import tf_keras as keras

from clicktide.models.inputs.keys import find


class IdEmbedding(keras.layers.Layer):
    """Keys to vectors. Row 0 is for every unknown id. Gradients touch only the rows that were read.

    `keys` are sorted and start with 0.
    """

    def __init__(self, keys: np.ndarray, width: int, scale: float = 0.05) -> None:
        super().__init__()
        self.keys = tf.Variable(keys, dtype=tf.int64, trainable=False)
        start = keras.initializers.RandomNormal(stddev=scale)
        self.table = self.add_weight("table", [len(keys), width], initializer=start)

    def rows(self, keys: tf.Tensor, forget: float = 0.0) -> tf.Tensor:
        """`forget` is the share of ids to treat as unknown, which is how that row is trained."""
        rows = find(self.keys, keys)
        return tf.where(tf.random.uniform(tf.shape(rows)) < forget, 0, rows) if forget else rows

    def call(self, keys: tf.Tensor, forget: float = 0.0) -> tf.Tensor:
        return tf.gather(self.table, self.rows(keys, forget))

    def distinct(self, keys: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The vectors of the distinct keys, and each key's place among them."""
        keys, places = tf.unique(keys)
        return self(keys), places
