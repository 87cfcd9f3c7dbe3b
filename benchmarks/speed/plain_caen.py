"""CAEN at the paper's sizes in plain Keras: every row is padded to 8 states of 50 users."""

from collections.abc import Mapping

import tensorflow as tf
import tf_keras as keras
from tf_keras import layers

from benchmarks.speed.plain_inputs import (
    FEATURES,
    Tensors,
    days_before,
    event_columns,
    last_events,
    padded,
)
from clicktide.schemas.examples import MARKET_QUANTILES
from clicktide.schemas.models import Ranker

PAPER = Ranker(preset="paper")
COLUMNS = [
    *["user_id", "item_id", "category", "timestamp", "price", "market", "item_counters"],
    *event_columns("item_ids", "categories"),
    *["state_starts", "state_prices", "state_reference_prices", "state_markets"],
    *["state_user_counts", "state_user_ids"],
]


def pad(rows: Tensors) -> Tensors:
    """Rows whose ids are numbers already -> the model's inputs."""
    prices, references = rows["state_prices"], rows["state_reference_prices"]
    markets = tf.reshape(rows["state_markets"].values, [-1, MARKET_QUANTILES])
    states = prices.with_values(_attributes(prices.values, references.values, markets))
    counts = rows["state_user_counts"]
    users = tf.RaggedTensor.from_row_lengths(rows["state_user_ids"].values, counts.values)
    ages = days_before(rows["timestamp"], rows["state_starts"])
    return {
        **{name: rows[name] for name in ("user_id", "item_id", "category", "item_counters")},
        **{
            name: padded(last_events(rows, name, PAPER.history), PAPER.history)
            for name in ("item_ids", "categories")
        },
        "current": _attributes(rows["price"], tf.reduce_max(references, 1), rows["market"]),
        "states": padded(states, FEATURES.states, 3),
        "state_count": prices.row_lengths(),
        "state_ages": tf.math.log1p(padded(ages, FEATURES.states)),
        "state_users": padded(counts.with_values(users), FEATURES.states, FEATURES.state_users),
    }


def _attributes(prices: tf.Tensor, references: tf.Tensor, markets: tf.Tensor) -> tf.Tensor:
    """Discount, price level and rank in the category."""
    rank = tf.reduce_mean(tf.cast(markets < prices[:, None], tf.float32), 1)
    discount = 1 - tf.math.divide_no_nan(prices, references)
    return tf.stack([discount, tf.math.log1p(tf.maximum(prices, 0)), rank], 1)


class Attention(layers.Layer):
    """Multi-head attention of one query over a padded list. AAL does not project its values."""

    def __init__(self, project_values: bool = True) -> None:
        super().__init__()
        self.query, self.key = (layers.Dense(PAPER.width, use_bias=False) for _ in range(2))
        self.value, self.out = (
            layers.Dense(PAPER.width, use_bias=False) if project_values else tf.identity
            for _ in range(2)
        )

    def call(
        self, query: tf.Tensor, keys: tf.Tensor, values: tf.Tensor, present: tf.Tensor
    ) -> tf.Tensor:
        """[lists, any], [lists, length, any] twice and [lists, length] -> [lists, width]"""
        size = PAPER.width // PAPER.heads

        def by_head(vectors: tf.Tensor) -> tf.Tensor:
            # [lists, length, width] -> [lists, heads, length, size]
            split = tf.reshape(vectors, [-1, vectors.shape[1], PAPER.heads, size])
            return tf.transpose(split, [0, 2, 1, 3])

        queries = by_head(self.query(query)[:, None]) * size**-0.5
        logits = tf.matmul(queries, by_head(self.key(keys)), transpose_b=True)
        kept = tf.cast(present, tf.float32)[:, None, None]
        weights = tf.nn.softmax(logits - 1e9 * (1 - kept)) * kept
        attended = tf.matmul(weights, by_head(self.value(values)))
        return self.out(tf.reshape(attended, [-1, PAPER.width]))


class PlainCAEN(keras.Model):
    def __init__(self, sizes: Mapping[str, int]) -> None:
        super().__init__()
        self.user = layers.Embedding(sizes["user"], PAPER.width)
        self.item = layers.Embedding(sizes["item"], PAPER.width)
        self.category = layers.Embedding(sizes["category"], PAPER.profile_width)
        self.attribute = layers.Dense(PAPER.width, "tanh")
        self.behaviour = layers.GRU(PAPER.width, return_sequences=True)
        self.evolution = layers.GRU(PAPER.width, return_sequences=True)
        self.frequency = layers.GRU(PAPER.width // 2)
        self.interest, self.aal, self.pal = Attention(), Attention(False), Attention()
        self.mlp = keras.Sequential(
            [*(layers.Dense(units, "relu") for units in PAPER.mlp), layers.Dense(1, "sigmoid")]
        )
        self.compile(keras.optimizers.Adam(), "binary_crossentropy")

    def call(self, rows: Tensors) -> tf.Tensor:
        user, current = self.user(rows["user_id"]), self.attribute(rows["current"])
        target = tf.concat([self.item(rows["item_id"]), self.category(rows["category"])], 1)

        # Padding comes last and attention ignores it, so these two GRUs need no mask.
        events = tf.concat([self.item(rows["item_ids"]), self.category(rows["categories"])], 2)
        hidden = self.behaviour(events)
        interest = self.interest(target, hidden, hidden, rows["item_ids"] > 0)

        # [rows * states, users, width]
        visitors = tf.reshape(rows["state_users"], [-1, FEATURES.state_users])
        vectors, attributes = self.user(visitors), self.attribute(rows["states"])
        audience = self.aal(
            tf.reshape(attributes, [-1, PAPER.width]), vectors, vectors, visitors > 0
        )
        # [rows, states, width]
        audience = tf.reshape(audience, [-1, FEATURES.states, PAPER.width])
        evolved = self.evolution(tf.concat([audience, attributes], 2))
        present = tf.sequence_mask(rows["state_count"], FEATURES.states)
        personal = self.pal(
            tf.concat([user, current], 1), tf.concat([evolved, attributes], 2), evolved, present
        )
        rhythm = self.frequency(rows["state_ages"][:, :, None], mask=present)

        inputs = [user, target, current, rows["item_counters"], interest, personal, rhythm]
        return self.mlp(tf.concat(inputs, 1))
