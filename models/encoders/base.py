"""What an encoder of a user's history is given, and what the ranker and retriever ask of it."""

from typing import NamedTuple

import tensorflow as tf
import tf_keras as keras

from clicktide.models.inputs.lists import pad_last, take_or_zero
from clicktide.models.inputs.parsing import Tensors


class Sizes(NamedTuple):
    event: int  # of an event's vector, a candidate's, and the encoder's output
    width: int  # of a user's own vector, and of hidden states
    heads: int
    steps: int
    short: int
    hops: int = 8
    filters: int = 4


class History(NamedTuple):
    """Users' events, flat and oldest first. An event's vector is `vectors[place]`."""

    vectors: tf.Tensor
    places: tf.Tensor  # [events]
    ages: tf.Tensor  # [events], in days
    owners: tf.Tensor  # [events]
    lengths: tf.Tensor  # [users]
    users: tf.Tensor | None  # [users, width], for an encoder that `reads_user`

    def events(self) -> tf.Tensor:
        return tf.gather(self.vectors, self.places)

    def padded(self, steps: int) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """The last events, their ages and a mask, as [steps, users, ...]. Zeros come last."""
        return self._take(*pad_last(self.lengths, steps))

    def latest(self, length: int) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """The same as [users, length, ...]. Zeros come first, so the newest event is last."""
        back = tf.range(-length, 0)
        return self._take(tf.cumsum(self.lengths)[:, None] + back, self.lengths[:, None] >= -back)

    def _take(self, rows: tf.Tensor, mask: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        events = take_or_zero(self.vectors, take_or_zero(self.places, rows, mask), mask)
        return events, take_or_zero(self.ages, rows, mask), mask


class HistoryEncoder(keras.layers.Layer):
    """`encode` runs once for each request, and `interest` for each candidate."""

    reads_user = False

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.event, self.steps, self.short = sizes.event, sizes.steps, sizes.short
        self.width = 2 * sizes.event

    def encode(self, history: History) -> Tensors:
        """Tensors by user."""
        raise NotImplementedError

    def interest(self, targets: tf.Tensor, encoded: Tensors, shape: tf.Tensor) -> tf.Tensor:
        """[rows, event] -> [rows, event]. The rows are `shape`: [users, candidates]."""
        raise NotImplementedError

    def call(self, targets: tf.Tensor, encoded: Tensors, shape: tf.Tensor) -> list[tf.Tensor]:
        """The ranker's inputs to its MLP, [rows, width] in all."""
        return self.match(self.interest(targets, encoded, shape), targets)

    def match(self, interest: tf.Tensor, targets: tf.Tensor) -> list[tf.Tensor]:
        return [interest, interest * targets]


class Summary(HistoryEncoder):
    """One vector for each user, whatever the candidate. The retriever can use it as it is."""

    def summarize(self, history: History) -> tf.Tensor:
        """[users, event]"""
        raise NotImplementedError

    def preference(self, history: History) -> tuple[tf.Tensor, tf.Tensor | None]:
        """The summary and, if there are hops to penalise, their attention as [events, hops]."""
        return self.summarize(history), None

    def encode(self, history: History) -> Tensors:
        return {"summary": self.preference(history)[0]}

    def interest(self, targets: tf.Tensor, encoded: Tensors, shape: tf.Tensor) -> tf.Tensor:
        spread = tf.broadcast_to(encoded["summary"][:, None], tf.concat([shape, [self.event]], 0))
        return tf.reshape(spread, [-1, self.event])


class LearnedQuery(Summary):
    """Makes a summary of an encoder that attends with the candidate: a vector takes its place."""

    def __init__(self, sizes: Sizes, inner: HistoryEncoder) -> None:
        super().__init__(sizes)
        self.inner = inner
        self.query = self.add_weight("query", [1, sizes.event], initializer="random_normal")

    def summarize(self, history: History) -> tf.Tensor:
        users = tf.size(history.lengths)
        queries = tf.tile(self.query, [users, 1])
        return self.inner.interest(queries, self.inner.encode(history), tf.stack([users, 1]))
