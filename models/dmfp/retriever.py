"""The retriever (figure 2): a score is a user's preference times an item's vector."""

from collections.abc import Mapping
from typing import NamedTuple

import tensorflow as tf
import tensorflow_recommenders as tfrs
import tf_keras as keras

from clicktide.models.base import Model, Vocabulary
from clicktide.models.dmfp.layers import redundancy_penalty
from clicktide.models.encoders.base import History, LearnedQuery, Sizes, Summary
from clicktide.models.encoders.names import HISTORY_ENCODERS
from clicktide.models.inputs.history import Users, parse_users
from clicktide.models.inputs.keys import pair
from clicktide.models.inputs.parsing import hashed, parse
from clicktide.models.layers.embedding import IdEmbedding
from clicktide.schemas.examples import event_fields
from clicktide.schemas.stored import Blueprint

FORGET = 0.01
"""The share of ids hidden in training, so that the unknown row is learned."""


class RetrieverBatch(NamedTuple):
    users: Users
    row_users: tf.Tensor
    targets: tf.Tensor


class Retriever(Model):
    def __init__(self, blueprint: Blueprint, vocabularies: Mapping[str, Vocabulary]) -> None:
        super().__init__(blueprint)
        settings, items = blueprint.dmfp, vocabularies["item"]
        self.item = IdEmbedding(items.keys, settings.width)
        self.item_ids = tf.Variable(items.ids, dtype=tf.string, trainable=False)
        sizes = Sizes(
            settings.width, settings.width, settings.heads, settings.history,
            settings.short_history, settings.hops, settings.filters,
        )  # fmt: skip
        encoder = HISTORY_ENCODERS[settings.encoder](sizes)
        self.encoder = encoder if isinstance(encoder, Summary) else LearnedQuery(sizes, encoder)
        if encoder.reads_user:
            self.user = IdEmbedding(vocabularies["user"].keys, settings.width)
        self._shares = tf.constant(items.counts / max(items.counts.sum(), 1), tf.float32)
        loss = {
            "softmax": keras.losses.SparseCategoricalCrossentropy,
            "one_negative": keras.losses.BinaryCrossentropy,
        }[settings.training.loss]
        self._task = tfrs.tasks.Ranking(loss(from_logits=True))

    def named_variables(self) -> dict[str, tf.Variable]:
        """The encoder's weights are stored as the retriever's own."""
        return {n.removeprefix("encoder-"): v for n, v in super().named_variables().items()}

    def call(self, users: Users, training: bool = False) -> tuple[tf.Tensor, tf.Tensor | None]:
        """The preferences, [users, width], and the hops' attention, [events, hops], if any."""
        settings, forget = self.blueprint.dmfp, FORGET if training else 0.0
        keys, places = tf.unique(users.items)
        items = self.item(keys, forget)
        if training and settings.training.dropout:
            items = tf.nn.dropout(items, settings.training.dropout)
        own = self.user(users.keys, forget) if self.encoder.reads_user else None
        history = History(items, places, users.ages, users.owners, users.lengths, own)
        return self.encoder.preference(history)

    def parse(self, examples: tf.Tensor, shared: bool) -> RetrieverBatch:
        rows = hashed(parse(examples, event_fields()))
        return RetrieverBatch(*parse_users(self.blueprint, examples, rows, shared), rows["item_id"])

    def prepare(self, examples: tf.Tensor) -> RetrieverBatch:
        return self.parse(examples, shared=True)

    def batch_loss(self, batch: RetrieverBatch, training: bool) -> tf.Tensor:
        """Eq. 32, as a mean. Validation leaves the two penalties out."""
        settings = self.blueprint.dmfp.training
        by_user, attention = self(batch.users, training=training)
        preferences = tf.gather(by_user, batch.row_users)
        targets = self.item.rows(batch.targets)
        # Validation draws the same negatives each time, so that its losses compare.
        seed = tf.stack([tf.reduce_sum(batch.targets), tf.constant(0, tf.int64)])
        if training:
            seed = tf.random.uniform([2], maxval=2**62, dtype=tf.int64)
        contrast = self._softmax if settings.loss == "softmax" else self._one_negative
        labels, logits, items = contrast(preferences, targets, batch.users, batch.row_users, seed)
        known = tf.cast(targets > 0, tf.float32)
        loss = self._task(labels, logits, known, compute_metrics=False)
        if not training:
            return loss
        if settings.attention_penalty and attention is not None:
            penalty = redundancy_penalty(attention, batch.users.owners, tf.size(batch.users.keys))
            loss += settings.attention_penalty * tf.reduce_mean(tf.gather(penalty, batch.row_users))
        if settings.l2:
            # Of the item table, only the rows that this batch scored: the update stays sparse.
            weights = [items, *(w for w in self.encoder.trainable_weights if w.shape.rank)]
            loss += settings.l2 * tf.add_n([tf.reduce_sum(tf.square(w)) for w in weights])
        return loss

    def _draw(self, shape: tf.Tensor | list[int], seed: tf.Tensor) -> tf.Tensor:
        size = self.item.table.shape[0]
        return tf.random.stateless_uniform(shape, seed, min(1, size - 1), size, tf.int32)

    def _softmax(
        self,
        preferences: tf.Tensor,
        targets: tf.Tensor,
        users: Users,
        row_users: tf.Tensor,
        seed: tf.Tensor,
    ) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """Eq. 28, over a small catalogue in full, else the batch's targets and random items."""
        size, draws = self.item.table.shape[0], self.blueprint.dmfp.training.negatives
        if size <= draws:
            items = tf.gather(self.item.table, tf.range(size))
            return targets, tf.matmul(preferences, items, transpose_b=True), items
        rows, places = tf.unique(tf.concat([targets, self._draw([draws], seed)], 0))
        # Subtracting the log of each item's chance to be here undoes the sampling.
        expected = (
            tf.cast(tf.size(targets), tf.float32) * tf.gather(self._shares, rows) + draws / size
        )
        items = tf.gather(self.item.table, rows)
        logits = tf.matmul(preferences, items, transpose_b=True)
        logits = tf.nn.bias_add(logits, -tf.math.log(-tf.math.expm1(-expected)))
        return places[: tf.size(targets)], logits, items

    def _one_negative(
        self,
        preferences: tf.Tensor,
        targets: tf.Tensor,
        users: Users,
        row_users: tf.Tensor,
        seed: tf.Tensor,
    ) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """Eq. 31, halved. The negative is the first of a few draws that the user has not met."""
        draws = self._draw(tf.stack([tf.size(targets), 8]), seed)
        seen = tf.sort(pair(tf.cast(self.item.rows(users.items), tf.int64), users.owners) // 2)
        drawn = tf.reshape(pair(tf.cast(draws, tf.int64), row_users[:, None]) // 2, [-1])
        met = tf.searchsorted(seen, drawn, "right") > tf.searchsorted(seen, drawn, "left")
        unfit = tf.reshape(met, tf.shape(draws)) | (draws == targets[:, None])
        negatives = tf.gather(draws, tf.argmin(tf.cast(unfit, tf.int32), 1), batch_dims=1)
        items = tf.gather(self.item.table, tf.stack([targets, negatives], 1))
        logits = tf.reduce_sum(preferences[:, None] * items, 2)
        return tf.ones_like(logits) * [1.0, 0.0], logits, items
