"""UB-GRUA (section 4.1.2): a GRU over the user's last events, which the candidate attends to."""

import tensorflow as tf
import tf_keras as keras

from clicktide.models.inputs.parsing import Tensors
from clicktide.models.layers.dense import dense
from clicktide.models.layers.gru import GRU

MASKED = -1e9


class UserEncoder(keras.layers.Layer):
    def __init__(self, event_width: int, target_width: int, width: int, heads: int) -> None:
        super().__init__()
        self.heads, self.size, self.width = heads, width // heads, 2 * width
        self.gru = GRU(event_width, width)
        self.query = dense(target_width, width, bias=False)
        self.key = dense(width, width, bias=False)
        self.value = dense(width, width, bias=False)
        self.out = dense(width, width, bias=False)

    def encode(self, events: tf.Tensor, mask: tf.Tensor) -> Tensors:
        """[steps, users, event_width], oldest first and padded at the end -> tensors by user."""
        steps = events.shape[0]
        hidden = self.gru(tf.where(mask[:, :, None], events, 0.0))
        hidden = tf.reshape(hidden * tf.cast(mask, tf.float32)[:, :, None], [-1, self.gru.units])

        def by_head(flat: tf.Tensor) -> tf.Tensor:
            # [steps * users, width] -> [users, heads, steps, size]
            return tf.transpose(tf.reshape(flat, [steps, -1, self.heads, self.size]), [1, 2, 0, 3])

        return {
            "keys": by_head(self.key(hidden) * self.size**-0.5),
            "values": by_head(self.value(hidden)),
            "mask": tf.where(tf.transpose(mask), 0.0, MASKED)[:, None, None, :],
        }

    def call(self, targets: tf.Tensor, encoded: Tensors, shape: tf.Tensor) -> list[tf.Tensor]:
        """The inputs to the MLP. The rows are `shape`: [groups, candidates], a user to a group.

        Without events the values are zeros, and so is the interest.
        """
        queries = self.query(targets)
        # [groups, heads, candidates, size]
        split = tf.reshape(queries, tf.concat([shape, [self.heads, self.size]], 0))
        split = tf.transpose(split, [0, 2, 1, 3])
        weights = tf.nn.softmax(
            tf.matmul(split, encoded["keys"], transpose_b=True) + encoded["mask"]
        )
        attended = tf.transpose(tf.matmul(weights, encoded["values"]), [0, 2, 1, 3])
        interest = self.out(tf.reshape(attended, [-1, self.gru.units]))
        return [interest, interest * queries]
