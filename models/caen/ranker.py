"""The ranker (eq. 1): profiles and counters, a user encoder, an item encoder and an MLP."""

import itertools
import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import tensorflow as tf
import tensorflow_recommenders as tfrs
import tf_keras as keras

from clicktide.models.base import Model, Vocabulary
from clicktide.models.caen import affinity
from clicktide.models.caen.item_encoder import Attention, ItemEncoder
from clicktide.models.caen.layers import AttributeEmbedding
from clicktide.models.encoders.base import History, HistoryEncoder, Sizes
from clicktide.models.encoders.names import HISTORY_ENCODERS, STATE_ENCODERS, VISITOR_ENCODERS
from clicktide.models.encoders.recurrent import GRUA
from clicktide.models.encoders.visitors import VisitorEncoder
from clicktide.models.inputs.candidates import (
    Candidates,
    RankerBatch,
    number_names,
    parse_ranker_batch,
    parse_rows,
)
from clicktide.models.inputs.history import Users
from clicktide.models.inputs.lists import pad_last, spans, take_or_zero
from clicktide.models.inputs.parsing import Tensors
from clicktide.models.inputs.states import Items
from clicktide.models.layers.dense import dense
from clicktide.models.layers.embedding import IdEmbedding
from clicktide.models.layers.standardize import Standardize
from clicktide.schemas.errors import InputError
from clicktide.schemas.examples import label_fields
from clicktide.schemas.stored import Blueprint

POSITIONS = 64
FORGET = 0.05
"""The share of ids hidden in training, so that new users and items are scored well."""
FORGET_USERS = 0.3
"""A user has few rows, which an id's vector would learn by heart. The history says more."""
SAMPLE_BATCHES = 30


class Scores(NamedTuple):
    logits: tf.Tensor
    attention: Attention | None


def _user_encoder(blueprint: Blueprint) -> GRUA | HistoryEncoder | None:
    settings = blueprint.caen
    name, width, heads = settings.user_encoder, settings.width, settings.heads
    event = width + settings.profile_width
    if name == "ub_grua":
        return GRUA(event + 1, event, width, heads)
    sizes = Sizes(event, width, heads, settings.history, settings.short_history)
    return None if name == "none" else HISTORY_ENCODERS[name](sizes)


def _item_encoder(blueprint: Blueprint) -> ItemEncoder | VisitorEncoder | None:
    name, width, heads = blueprint.caen.item_encoder, blueprint.caen.width, blueprint.caen.heads
    if name in VISITOR_ENCODERS:
        if not blueprint.features.item_users:
            raise InputError(f"caen.item_encoder: {name} needs features.item_users above 0")
        return VISITOR_ENCODERS[name](width, heads)
    return None if name == "none" else STATE_ENCODERS[name](width, heads, blueprint.features.states)


class Ranker(Model):
    def __init__(self, blueprint: Blueprint, vocabularies: Mapping[str, Vocabulary]) -> None:
        super().__init__(blueprint)
        settings, features = blueprint.caen, blueprint.features
        width, profile = settings.width, settings.profile_width
        self.user = IdEmbedding(vocabularies["user"].keys, width)
        self.item = IdEmbedding(vocabularies["item"].keys, width)
        self.category = IdEmbedding(vocabularies["category"].keys, profile)
        self.columns = {
            f"column/{name}": IdEmbedding(vocabularies[f"column/{name}"].keys, profile)
            for name in sorted(features.columns)
            if features.columns[name].type == "categorical"
        }
        numbers = len(number_names(blueprint))
        self.standardize = Standardize(numbers)
        self.attribute = AttributeEmbedding(len(features.other_attributes), width)
        self.user_encoder, self.item_encoder = _user_encoder(blueprint), _item_encoder(blueprint)
        inputs = 4 * width + profile * (1 + len(self.columns)) + numbers
        inputs += sum(part.width for part in (self.user_encoder, self.item_encoder) if part)
        inputs += (2 * (width + profile) + 1) * settings.affinity
        sizes = [inputs, *settings.mlp]
        self.mlp = [dense(*shape, "relu") for shape in itertools.pairwise(sizes)]
        self.head = dense(sizes[-1], 1)
        # Position adds to the logit in training only. Scoring adds `offset` in its place.
        self.position = self.add_weight("position", [POSITIONS + 1], initializer="zeros")
        self.offset = self.add_weight("offset", [], initializer="zeros", trainable=False)
        self._task = tfrs.tasks.Ranking(keras.losses.BinaryCrossentropy(True, reduction="sum"))

    def encode_users(self, users: Users, training: bool = False) -> Tensors:
        """What does not depend on the candidate."""
        encoded = self._encode_last_events(users, training)
        if self.blueprint.caen.affinity:
            return encoded | {"pooled": affinity.pool_history(users, self.item, self.category)}
        return encoded

    def _encode_last_events(self, users: Users, training: bool) -> Tensors:
        encoder = self.user_encoder
        if encoder is None:
            return {}
        lengths = tf.minimum(users.lengths, self.blueprint.caen.history)
        rows, owners = spans(tf.cumsum(users.lengths) - lengths, lengths)
        events = [
            self.item(tf.gather(users.items, rows)),
            self.category(tf.gather(users.categories, rows)),
        ]
        ages = tf.gather(users.ages, rows)
        if not isinstance(encoder, GRUA):
            own = self.user(users.keys, FORGET if training else 0.0) if encoder.reads_user else None
            places = tf.range(tf.size(rows))
            return encoder.encode(History(tf.concat(events, 1), places, ages, owners, lengths, own))

        events.append(tf.math.log1p(ages)[:, None] * 0.1)
        # [steps, users, event width]
        steps = tf.range(self.blueprint.caen.history)[:, None]
        mask = steps < lengths
        padded = take_or_zero(
            tf.concat(events, 1), tf.cumsum(lengths, exclusive=True) + steps, mask
        )
        return encoder.encode(padded, mask)

    def encode_items(self, items: Items) -> tuple[Tensors, Tensors]:
        """What does not depend on the user: some tensors by item, and some by state."""
        if self.item_encoder is None:
            return {}, {}
        if isinstance(self.item_encoder, VisitorEncoder):
            rows, mask = pad_last(items.visitors["lengths"], self.blueprint.features.item_users)
            vectors, places = self.user.distinct(items.visitors["keys"])
            visitors = take_or_zero(vectors, take_or_zero(places, rows, mask), mask)
            ages = take_or_zero(items.visitors["ages"], rows, mask)
            return self.item_encoder.encode(visitors, ages, mask), {}
        users = self.user(items.users)
        return self.item_encoder.encode(items, self.attribute(items.states.traits), users)

    def score(
        self,
        user_keys: tf.Tensor,
        row_users: tf.Tensor,
        by_group: Tensors,
        shape: tf.Tensor,
        candidates: Candidates,
        by_row: Tensors,
        by_state: Tensors,
        training: bool = False,
    ) -> Scores:
        """The rows are `shape`: [groups, candidates], and each group has one encoded user."""
        forget = FORGET if training else 0.0
        user = tf.gather(self.user(user_keys, FORGET_USERS if training else 0.0), row_users)
        item = self.item(candidates.keys, forget)
        target = tf.concat([item, self.category(candidates.categories, forget)], 1)
        attribute = self.attribute(candidates.state.traits)
        inputs = [self.standardize(candidates.numbers), user, target, user * item, user * attribute]
        inputs += [
            self.columns[name](candidates.columns[name], forget) for name in sorted(self.columns)
        ]
        if self.user_encoder is not None:
            inputs += self.user_encoder(target, by_group, shape)
        attention, direct = None, 0.0
        if self.blueprint.caen.affinity:
            groups = tf.range(tf.size(row_users)) // tf.maximum(shape[1], 1)
            matched, direct = affinity.match(tf.gather(by_group["pooled"], groups), target)
            inputs += matched
        if isinstance(self.item_encoder, VisitorEncoder):
            inputs += self.item_encoder(user, by_row)
        elif self.item_encoder is not None:
            evolved, attention = self.item_encoder(user, attribute, candidates, by_row, by_state)
            inputs += evolved
        hidden = tf.concat(inputs, 1)
        for layer in self.mlp:
            hidden = layer(hidden)
        return Scores(tf.squeeze(self.head(hidden) + direct, 1), attention)

    def call(self, batch: RankerBatch, training: bool = False) -> Scores:
        by_user = self.encode_users(batch.users, training)
        by_item, by_state = self.encode_items(batch.items)
        return self.score(
            batch.users.keys,
            batch.row_users,
            {name: tf.gather(values, batch.row_users) for name, values in by_user.items()},
            tf.stack([tf.size(batch.row_users), 1]),
            batch.candidates,
            {name: tf.gather(values, batch.row_items) for name, values in by_item.items()},
            by_state,
            training,
        )

    def probabilities(self, logits: tf.Tensor) -> tf.Tensor:
        return tf.sigmoid(logits + self.offset)

    def prepare(self, examples: tf.Tensor) -> tuple[RankerBatch, Tensors]:
        rows = parse_rows(self.blueprint, examples, label_fields())
        rate = self.blueprint.caen.training.negative_rate
        if rate < 1:
            seed = tf.stack([tf.reduce_sum(rows[name]) for name in ("item_id", "timestamp")])
            draws = tf.random.stateless_uniform(tf.shape(examples), seed)
            kept = (rows["clicked"] == 1) | (draws < rate)
            examples, rows = tf.nest.map_structure(lambda t: t[kept], (examples, rows))
        batch = parse_ranker_batch(self.blueprint, examples, shared=True, rows=rows)
        return batch, {name: rows[name] for name in label_fields()}

    def batch_loss(self, batch: tuple[RankerBatch, Tensors], training: bool) -> tf.Tensor:
        """Eq. 6, as a mean."""
        inputs, labels = batch
        logits = self(inputs, training=training).logits + self._position_bias(labels)
        clicked = tf.cast(labels["clicked"], tf.float32)
        loss = self._task(
            clicked[:, None], logits[:, None], labels["weight"], compute_metrics=False
        )
        return loss / tf.cast(tf.maximum(tf.size(clicked), 1), tf.float32)

    def before_training(self, batches: tf.data.Dataset) -> None:
        sample = list(batches.take(SAMPLE_BATCHES))
        numbers = np.concatenate([inputs.candidates.numbers for inputs, _ in sample])
        self.standardize.adapt(numbers)
        # A short log's counters may never vary. Random weights on them would stay random, and be
        # noise on the day that they do. The numbers are the first layer's first inputs.
        kernel = [*self.mlp, self.head][0].kernel
        constant = np.flatnonzero(np.ptp(numbers, axis=0) == 0)
        blank = tf.zeros([len(constant), kernel.shape[1]])
        kernel.assign(tf.tensor_scatter_nd_update(kernel, constant[:, None], blank))
        clicks = np.concatenate([labels["clicked"] for _, labels in sample])
        self.head.bias.assign([math.log((clicks.sum() + 1) / ((1 - clicks).sum() + 1))])

    def after_training(self, batches: tf.data.Dataset) -> None:
        """Choose the one position bias that predicts as many clicks as the logged positions did."""
        sample = list(batches.take(SAMPLE_BATCHES // 3))
        biases = np.concatenate([self._position_bias(labels) for _, labels in sample])
        constant = float(biases.mean())
        if np.ptp(biases) > 0:
            logits = np.concatenate([self(inputs).logits for inputs, _ in sample])
            wanted = tf.sigmoid(logits + biases).numpy().sum()
            for _ in range(5):
                rates = tf.sigmoid(logits + constant).numpy()
                constant -= (rates.sum() - wanted) / ((rates * (1 - rates)).sum() + 1e-9)
        self.offset.assign(constant + math.log(self.blueprint.caen.training.negative_rate))

    def _position_bias(self, labels: Tensors) -> tf.Tensor:
        slots = tf.clip_by_value(labels["position"], -1, POSITIONS - 1) + 1
        # The factor lets these few weights keep up with the rest of the network.
        return 10 * tf.gather(self.position.value(), slots)
