"""What counting adds to the retriever's scores, since a product of vectors knows it poorly."""

from typing import NamedTuple

import tensorflow as tf
import tf_keras as keras

from clicktide.models.inputs.history import Users
from clicktide.models.inputs.keys import pair
from clicktide.models.inputs.lists import owners_of
from clicktide.models.inputs.parsing import Tensors, hashed, parse
from clicktide.models.layers.dense import dense
from clicktide.schemas.examples import TRENDING_DAYS, TRENDING_ITEMS, trending_fields

HIDDEN = 16


class Boosts(NamedTuple):
    """Amounts to add to some owners' scores for some items."""

    owners: tf.Tensor
    items: tf.Tensor
    values: tf.Tensor

    def add_to(self, scores: tf.Tensor, columns: tf.Tensor) -> tf.Tensor:
        """`columns` are the items' places in [owners, items]. Any past the end is left out."""
        inside = columns < tf.shape(scores)[1]
        places = tf.stack([self.owners, tf.where(inside, columns, 0)], 1)
        return tf.tensor_scatter_nd_add(scores, places, tf.where(inside, self.values, 0.0))


class Trending(NamedTuple):
    lengths: tf.Tensor  # [snapshots]
    items: tf.Tensor
    shares: tf.Tensor  # [items, TRENDING_DAYS]


def parse_trending(examples: tf.Tensor) -> Trending:
    parsed: Tensors = hashed(parse(examples, trending_fields()))
    shares = tf.reshape(parsed["trending_shares"], [-1, len(TRENDING_DAYS)])
    return Trending(parsed["trending_item_ids/lengths"], parsed["trending_item_ids"], shares)


class TrendBoost(keras.layers.Layer):
    """For each of a snapshot's top items, from its shares of the last days' interactions."""

    def __init__(self) -> None:
        super().__init__()
        self.hidden, self.out = dense(len(TRENDING_DAYS), HIDDEN, "relu"), dense(HIDDEN, 1)
        self.direct = self.add_weight("direct", [len(TRENDING_DAYS), 1], initializer="zeros")

    def call(self, trending: Trending) -> Boosts:
        levels = tf.math.log(trending.shares * TRENDING_ITEMS + 0.05)
        values = self.out(self.hidden(levels)) + tf.matmul(levels, self.direct)
        return Boosts(owners_of(trending.lengths), trending.items, tf.squeeze(values, 1))


class RepeatBoost(keras.layers.Layer):
    """For each item in a user's history, from how often and how lately it is there."""

    def __init__(self) -> None:
        super().__init__()
        self.hidden, self.out = dense(4, HIDDEN, "relu"), dense(HIDDEN, 1)

    def call(self, users: Users) -> Boosts:
        distinct, groups = tf.unique(pair(users.items, users.owners))
        last = tf.math.unsorted_segment_max(tf.range(tf.size(groups)), groups, tf.size(distinct))
        counts = tf.math.unsorted_segment_sum(tf.ones_like(users.ages), groups, tf.size(distinct))
        owners, ages = tf.gather(users.owners, last), tf.gather(users.ages, last)
        events = tf.cast(tf.gather(users.lengths, owners), tf.float32)
        inputs = tf.math.log(tf.stack([counts, events / 20, ages / 10 + 0.1, ages + 1e-3], 1))
        values = self.out(self.hidden(inputs * [1.0, 0.5, 0.5, 0.1]))
        return Boosts(owners, tf.gather(users.items, last), 3 * tf.squeeze(values, 1))
