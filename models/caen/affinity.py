"""A user's whole history as one vector, matched with the candidate. It is no part of the paper."""

import tensorflow as tf

from clicktide.models.inputs.history import Users
from clicktide.models.inputs.lists import weighted_sums
from clicktide.models.layers.embedding import IdEmbedding

WEIGHT = 2.0
"""Of the match in the logit. That short path is what teaches embeddings which items go together."""


def pool_history(users: Users, items: IdEmbedding, categories: IdEmbedding) -> tf.Tensor:
    """[users, item + category width]: the events' sum over the square root of their number."""
    weights = tf.gather(tf.math.rsqrt(tf.cast(users.lengths, tf.float32) + 1), users.owners)
    pooled = [
        weighted_sums(*embedding.distinct(keys), weights, users.owners, tf.size(users.keys))
        for embedding, keys in ((items, users.items), (categories, users.categories))
    ]
    return tf.concat(pooled, 1)


def match(pooled: tf.Tensor, targets: tf.Tensor) -> tuple[list[tf.Tensor], tf.Tensor]:
    """Inputs to the MLP, and a term of the logit."""
    products = pooled * targets
    total = tf.reduce_sum(products, 1, keepdims=True)
    return [pooled, products, total], WEIGHT * total
