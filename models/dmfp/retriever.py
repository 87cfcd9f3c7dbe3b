"""The retriever (figure 2): a score is a user's preference times an item's vector."""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import tensorflow as tf
import tensorflow_recommenders as tfrs
import tf_keras as keras

from clicktide.models.base import Model, Vocabulary
from clicktide.models.dmfp.counters import RepeatBoost, TrendBoost, Trending, parse_trending
from clicktide.models.dmfp.layers import redundancy_penalty
from clicktide.models.encoders.base import History, LearnedQuery, Sizes, Summary
from clicktide.models.encoders.names import HISTORY_ENCODERS
from clicktide.models.inputs.history import Users, parse_users
from clicktide.models.inputs.keys import pair
from clicktide.models.inputs.parsing import hashed, parse, share
from clicktide.models.layers.embedding import IdEmbedding
from clicktide.models.step import product
from clicktide.schemas.examples import event_fields
from clicktide.schemas.stored import Blueprint

FORGET = 0.01
"""The share of ids hidden in training, so that the unknown row is learned."""


class RetrieverBatch(NamedTuple):
    users: Users
    row_users: tf.Tensor
    targets: tf.Tensor
    trending: Trending
    user_snapshots: tf.Tensor


class Retriever(Model):
    def __init__(self, blueprint: Blueprint, vocabularies: Mapping[str, Vocabulary]) -> None:
        super().__init__(blueprint)
        settings, items = blueprint.dmfp, vocabularies["item"]
        self.item = IdEmbedding(items.keys, settings.width)
        with ThreadPoolExecutor() as unscoped:  # Text cannot be mirrored. Scopes end at a thread.
            ids = unscoped.submit(tf.Variable, items.ids, dtype=tf.string, trainable=False)
        self.item_ids = ids.result()
        sizes = Sizes(
            settings.width, settings.width, settings.heads, settings.history,
            settings.short_history, settings.hops, settings.filters,
        )  # fmt: skip
        encoder = HISTORY_ENCODERS[settings.encoder](sizes)
        self.encoder = encoder if isinstance(encoder, Summary) else LearnedQuery(sizes, encoder)
        if encoder.reads_user:
            self.user = IdEmbedding(vocabularies["user"].keys, settings.width)
        if settings.counters:
            self.trend, self.repeat = TrendBoost(), RepeatBoost()
        self._shares = tf.constant(items.counts / max(items.counts.sum(), 1), tf.float32)
        self._task = tfrs.tasks.Ranking(keras.losses.BinaryCrossentropy(True, reduction="none"))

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
        preferences, attention = self.encoder.preference(history)
        if settings.temperature:
            preferences = tf.math.l2_normalize(preferences, 1, 1e-6) / settings.temperature
        return preferences, attention

    def vectors(self, rows: tf.Tensor | None = None) -> tf.Tensor:
        """What preferences are multiplied with: for these rows of the item table, or for all."""
        vectors = self.item.table.value() if rows is None else tf.gather(self.item.table, rows)
        return tf.math.l2_normalize(vectors, 1) if self.blueprint.dmfp.temperature else vectors

    def scores(
        self, batch: RetrieverBatch, preferences: tf.Tensor, rows: tf.Tensor | None = None
    ) -> tf.Tensor:
        """Eq. 26 and the counters' boosts, [users, items], for some distinct rows or for all."""
        scores = product(preferences, self.vectors(rows), transpose=True)
        if not self.blueprint.dmfp.counters:
            return scores

        def columns(keys: tf.Tensor) -> tf.Tensor:
            # An unknown item has no row of its own to boost.
            found = self.item.rows(keys)
            found = tf.where(found > 0, found, self.item.table.shape[0])
            if rows is None:
                return found
            return tf.unique(tf.concat([rows, found], 0)).idx[tf.size(rows) :]

        trend, repeat = self.trend(batch.trending), self.repeat(batch.users)
        by_snapshot = tf.zeros([tf.size(batch.trending.lengths), tf.shape(scores)[1]])
        scores += tf.gather(trend.add_to(by_snapshot, columns(trend.items)), batch.user_snapshots)
        return repeat.add_to(scores, columns(repeat.items))

    def parse(self, examples: tf.Tensor, shared: bool) -> RetrieverBatch:
        rows = hashed(parse(examples, event_fields()))
        users, row_users = parse_users(self.blueprint, examples, rows, shared)
        first, snapshots = share(tf.zeros_like(rows["user_id"]), rows["snapshot_time"], shared)
        trending = parse_trending(tf.gather(examples, first))
        snapshots = tf.math.unsorted_segment_max(snapshots, row_users, tf.size(users.keys))
        return RetrieverBatch(users, row_users, rows["item_id"], trending, snapshots)

    def prepare(self, examples: tf.Tensor) -> RetrieverBatch:
        return self.parse(examples, shared=True)

    def batch_loss(self, batch: RetrieverBatch, training: bool) -> tf.Tensor:
        """Eq. 32, as a mean. Validation leaves the two penalties out."""
        settings = self.blueprint.dmfp.training
        preferences, attention = self(batch.users, training=training)
        targets = self.item.rows(batch.targets)
        # Validation draws the same negatives each time, so that its losses compare.
        seed = tf.stack([tf.reduce_sum(batch.targets), tf.constant(0, tf.int64)])
        if training:
            seed = tf.random.uniform([2], maxval=2**62, dtype=tf.int64)
        contrast = self._softmax if settings.loss == "softmax" else self._one_negative
        losses, rows = contrast(batch, preferences, targets, seed)
        loss = tf.reduce_mean(losses * tf.cast(targets > 0, tf.float32))
        if not training:
            return loss
        if settings.attention_penalty and attention is not None:
            penalty = redundancy_penalty(attention, batch.users.owners, tf.size(batch.users.keys))
            loss += settings.attention_penalty * tf.reduce_mean(tf.gather(penalty, batch.row_users))
        if settings.l2:
            # Of the item table, only the rows that this batch scored: the update stays sparse.
            weights = [w for w in self.encoder.trainable_weights if w.shape.rank]
            weights.append(tf.gather(self.item.table, rows))
            loss += settings.l2 * tf.add_n([tf.reduce_sum(tf.square(w)) for w in weights])
        return loss

    def _draw(self, shape: tf.Tensor | list[int], seed: tf.Tensor) -> tf.Tensor:
        size = self.item.table.shape[0]
        return tf.random.stateless_uniform(shape, seed, min(1, size - 1), size, tf.int32)

    def _softmax(
        self, batch: RetrieverBatch, preferences: tf.Tensor, targets: tf.Tensor, seed: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Eq. 28, over a small catalogue in full, else the batch's targets and random items."""
        size, draws = self.item.table.shape[0], self.blueprint.dmfp.training.negatives
        if size <= draws:
            rows = tf.range(size)
            logits = self.scores(batch, preferences, rows)
            return _cross_entropy(logits, batch.row_users, targets), rows
        rows, places = tf.unique(tf.concat([targets, self._draw([draws], seed)], 0))
        # Subtracting the log of each item's chance to be here undoes the sampling.
        expected = (
            tf.cast(tf.size(targets), tf.float32) * tf.gather(self._shares, rows) + draws / size
        )
        logits = self.scores(batch, preferences, rows) - tf.math.log(-tf.math.expm1(-expected))
        return _cross_entropy(logits, batch.row_users, places[: tf.size(targets)]), rows

    def _one_negative(
        self, batch: RetrieverBatch, preferences: tf.Tensor, targets: tf.Tensor, seed: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Eq. 31, halved. The negative is the first of a few draws that the user has not met."""
        users, row_users = batch.users, batch.row_users
        draws = self._draw(tf.stack([tf.size(targets), 8]), seed)
        seen = tf.sort(pair(tf.cast(self.item.rows(users.items), tf.int64), users.owners) // 2)
        drawn = tf.reshape(pair(tf.cast(draws, tf.int64), row_users[:, None]) // 2, [-1])
        met = tf.searchsorted(seen, drawn, "right") > tf.searchsorted(seen, drawn, "left")
        unfit = tf.reshape(met, tf.shape(draws)) | (draws == targets[:, None])
        negatives = tf.gather(draws, tf.argmin(tf.cast(unfit, tf.int32), 1), batch_dims=1)
        scored = tf.stack([targets, negatives], 1)
        rows, places = tf.unique(tf.reshape(scored, [-1]))
        places = tf.reshape(places, [-1, 2]) + row_users[:, None] * tf.size(rows)
        logits = tf.gather(tf.reshape(self.scores(batch, preferences, rows), [-1]), places)
        labels = tf.ones_like(logits) * [1.0, 0.0]
        return self._task(labels, logits, compute_metrics=False), scored


@tf.custom_gradient
def _log_sum_exp(logits: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
    """Of each row, by way of softmax, whose kernel is several times as fast as the losses'."""
    shares = tf.nn.softmax(logits)
    value = tf.reduce_max(logits, 1) - tf.math.log(tf.reduce_max(shares, 1))
    return value, lambda slope: tf.expand_dims(tf.convert_to_tensor(slope), 1) * shares


def _cross_entropy(logits: tf.Tensor, users: tf.Tensor, columns: tf.Tensor) -> tf.Tensor:
    """For each row, given its user and its target's column in [users, items]."""
    targets = tf.gather_nd(logits, tf.stack([users, columns], 1))
    return tf.gather(_log_sum_exp(logits), users) - targets
