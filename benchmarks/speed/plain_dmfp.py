"""DMFP at our default sizes in plain Keras: every history is padded to 200 events.

The loss is ours in kind: a softmax of cosines over the batch's targets and random items. Our
counters' boosts, dropout and sampling correction are left out.
"""

import tensorflow as tf
import tf_keras as keras
from tf_keras import layers

from benchmarks.speed.plain_inputs import (
    FEATURES,
    RESERVED_ROWS,
    Tensors,
    days_before,
    event_columns,
    last_events,
    padded,
)
from clicktide.schemas.models import Retriever

SETTINGS = Retriever()
COLUMNS = ["item_id", "timestamp", *event_columns("item_ids", "timestamps")]


def pad(rows: Tensors) -> Tensors:
    """Newest first, so that the short term is the start of each row."""
    items, times = (
        tf.reverse(last_events(rows, name, FEATURES.history), [1])
        for name in ("item_ids", "timestamps")
    )
    return {
        "target": rows["item_id"],
        "items": padded(items, FEATURES.history),
        "ages": padded(days_before(rows["timestamp"], times), FEATURES.history),
    }


class PlainDMFP(keras.Model):
    def __init__(self, items: int) -> None:
        super().__init__()
        width = SETTINGS.width
        self.item = layers.Embedding(items, width)
        self.log_rates = self.add_weight("log_rates", [2], initializer=tf.constant_initializer(-6))
        self.hidden = layers.Dense(width, "relu", use_bias=False)
        self.hops = layers.Dense(SETTINGS.hops, use_bias=False)
        self.target, self.source, self.align = (layers.Dense(width) for _ in range(3))
        self.filters = layers.Dense(SETTINGS.filters, "relu")
        self.project, self.mix = layers.Dense(width, "relu"), layers.Dense(width, "relu")
        self.gate = layers.Dense(width, "sigmoid")
        loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
        self.compile(keras.optimizers.Adam(), loss)

    def call(self, rows: Tensors) -> tf.Tensor:
        """[rows, rows + negatives]. Row n's target is column n."""
        events, ages = self.item(rows["items"]), rows["ages"][:, :, None]
        present = tf.cast(rows["items"] > 0, tf.float32)[:, :, None]
        rates, short = tf.exp(self.log_rates), SETTINGS.short_history
        long_term = self._long_term(events * (tf.exp(-rates[0] * ages) * present), present)
        decay = tf.exp(-rates[1] * ages[:, :short]) * present[:, :short]
        short_term = self._short_term(
            self.item(rows["items"][:, :short]) * decay, present[:, :short]
        )
        gate = self.gate(tf.concat([long_term, short_term], 1))
        preferences = tf.math.l2_normalize(gate * long_term + (1 - gate) * short_term, 1)

        draws = [SETTINGS.training.negatives]
        negatives = tf.random.uniform(draws, RESERVED_ROWS, self.item.input_dim, tf.int64)
        candidates = tf.math.l2_normalize(self.item(tf.concat([rows["target"], negatives], 0)), 1)
        return tf.matmul(preferences / SETTINGS.temperature, candidates, transpose_b=True)

    def _long_term(self, events: tf.Tensor, present: tf.Tensor) -> tf.Tensor:
        """Eqs. 8 to 11."""
        logits = self.hops(self.hidden(events)) - 1e9 * (1 - present)
        # [rows, hops, events]
        attention = tf.nn.softmax(tf.transpose(logits, [0, 2, 1]))
        overlap = tf.matmul(attention, attention, transpose_b=True) - tf.eye(SETTINGS.hops)
        penalty = tf.reduce_mean(tf.reduce_sum(tf.square(overlap), [1, 2]))
        self.add_loss(SETTINGS.training.attention_penalty * penalty)
        return tf.reduce_mean(tf.matmul(attention, events), 1)

    def _short_term(self, events: tf.Tensor, present: tf.Tensor) -> tf.Tensor:
        """Eqs. 14 to 23."""
        # [rows, i, j, width]
        scores = self.align(tf.tanh(self.target(events)[:, :, None] + self.source(events)[:, None]))
        weights = tf.nn.softmax(scores - 1e9 * (1 - present[:, None]), 2)
        attended = tf.reduce_mean(tf.reduce_sum(weights * events[:, None], 2) * present, 1)
        maps = self.filters(tf.transpose(events, [0, 2, 1]))
        convolved = self.project(tf.reshape(maps, [-1, SETTINGS.width * SETTINGS.filters]))
        return self.mix(tf.concat([attended, convolved], 1))
