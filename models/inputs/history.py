"""A user's history as of a request: the snapshot's events merged with the recent ones."""

from typing import NamedTuple

import tensorflow as tf

from clicktide.models.inputs.keys import pair
from clicktide.models.inputs.lists import owners_of, spans
from clicktide.models.inputs.parsing import Tensors, hashed, own_columns, parse, share
from clicktide.schemas.base import DAY
from clicktide.schemas.examples import event_list_fields, user_fields
from clicktide.schemas.stored import Blueprint

TIME_BITS = 33


class Events(NamedTuple):
    """Flat over all the users of a batch."""

    owners: tf.Tensor
    items: tf.Tensor
    categories: tf.Tensor
    times: tf.Tensor

    def take(self, rows: tf.Tensor) -> "Events":
        return Events(*(tf.gather(column, rows) for column in self))


class Users(NamedTuple):
    """Users at the time of their requests. Their events are flat, each user's oldest first."""

    keys: tf.Tensor  # [users]
    columns: Tensors  # [users] each
    lengths: tf.Tensor  # [users]
    owners: tf.Tensor  # [events]
    items: tf.Tensor
    categories: tf.Tensor
    ages: tf.Tensor  # in days


def users_at(
    blueprint: Blueprint,
    keys: tf.Tensor,
    columns: Tensors,
    now: tf.Tensor,
    stored: Events,
    recent: Events | None,
) -> Users:
    """Keep each user's last events strictly before `now`. One that both lists hold counts once."""
    events = stored
    if recent is not None:
        recent = recent.take(_new_events(stored, recent, tf.size(keys)))
        events = Events(*(tf.concat(both, 0) for both in zip(stored, recent, strict=True)))
    if not blueprint.ordered_ties:
        # Nothing in the logs orders the events of one second, so the caller's order must not.
        events = events.take(_ascending(pair(events.items, events.times) // 2))
    positions = _position(events.owners, events.times)
    order = _ascending(positions)
    positions = tf.gather(positions, order)

    everyone = tf.range(tf.size(keys))
    edges = tf.stack([_position(everyone, tf.zeros_like(now)), _position(everyone, now)])
    edges = tf.raw_ops.LowerBound(sorted_inputs=tf.stack([positions, positions]), values=edges)
    firsts, stops = tf.unstack(edges)
    lengths = tf.minimum(stops - firsts, blueprint.features.history)
    rows, owners = spans(stops - lengths, lengths)
    events = events.take(tf.gather(order, rows))
    ages = days_between(events.times, tf.gather(now, owners))
    return Users(keys, columns, lengths, owners, events.items, events.categories, ages)


def parse_users(
    blueprint: Blueprint, examples: tf.Tensor, rows: Tensors, shared: bool
) -> tuple[Users, tf.Tensor]:
    """The users of a batch of examples, and each example's place among them."""
    first, places = share(rows["user_id"], rows["timestamp"], shared)
    fields = user_fields(blueprint.features) | event_list_fields("recent")
    parsed = hashed(parse(tf.gather(examples, first), fields))
    stored, recent = (
        Events(
            owners_of(parsed[f"{prefix}_item_ids/lengths"]),
            *(parsed[f"{prefix}_{name}"] for name in ("item_ids", "categories", "timestamps")),
        )
        for prefix in ("history", "recent")
    )
    keys, now = tf.gather(rows["user_id"], first), tf.gather(rows["timestamp"], first)
    return users_at(blueprint, keys, own_columns(parsed), now, stored, recent), places


def days_between(earlier: tf.Tensor, later: tf.Tensor) -> tf.Tensor:
    """Never negative. Subtracts in int64, since float32 Unix times are two minutes apart."""
    earlier = tf.maximum(earlier, 0)
    return tf.cast(tf.maximum(later, earlier) - earlier, tf.float32) / DAY


def _position(owners: tf.Tensor, times: tf.Tensor) -> tf.Tensor:
    times = tf.minimum(tf.maximum(times, 0), 2**TIME_BITS - 1)
    return tf.cast(owners, tf.int64) * 2**TIME_BITS + times


def _ascending(values: tf.Tensor) -> tf.Tensor:
    """A stable argsort."""
    return tf.math.top_k(-values, tf.size(values)).indices


def _new_events(stored: Events, recent: Events, users: tf.Tensor) -> tf.Tensor:
    """The rows of `recent` that name an item and are not in `stored`."""
    earliest = tf.math.unsorted_segment_min(recent.times, recent.owners, users)
    stored = stored.take(tf.where(stored.times >= tf.gather(earliest, stored.owners))[:, 0])
    old, new = (pair(e.items, _position(e.owners, e.times)) for e in (stored, recent))
    # Ids are given in order of first appearance, so the stored events have the lowest.
    old_ids, new_ids = tf.split(tf.unique(tf.concat([old, new], 0)).idx, [tf.size(old), -1], num=2)
    return tf.where((new_ids > tf.reduce_max(old_ids)) & (recent.items != 0))[:, 0]
