"""How much, and how lately, a user engaged: in all, with a candidate, and with its category."""

import tensorflow as tf

from clicktide.models.inputs.history import Users
from clicktide.models.inputs.keys import pair

WINDOWS = {"count": float("inf"), "count_1d": 1.0, "count_7d": 7.0, "count_30d": 30.0}
USER_COUNTERS = tuple(
    f"{scope}_{name}"
    for scope in ("user", "user_item", "user_category")
    for name in (*WINDOWS, "days_since")
)
NEVER = 1000.0
"""`days_since` without any such event."""


def user_counters(
    users: Users, row_users: tf.Tensor, items: tf.Tensor, categories: tf.Tensor
) -> tf.Tensor:
    """[rows, counters]. Groups by hashing, so it costs events + rows, not their product."""

    def groups(owners: tf.Tensor, item_keys: tf.Tensor, category_keys: tf.Tensor) -> tf.Tensor:
        scopes = tf.stack([tf.zeros_like(item_keys), item_keys, category_keys], axis=1)
        return pair(scopes, 3 * tf.expand_dims(owners, 1) + [0, 1, 2])

    # [events + rows, scopes]
    keys = groups(
        tf.concat([users.owners, row_users], 0),
        tf.concat([users.items, items], 0),
        tf.concat([users.categories, categories], 0),
    )
    distinct, places = tf.unique(tf.reshape(keys, [-1]))
    of_events, of_rows = tf.split(places, [3 * tf.size(users.owners), -1], num=2)

    # [events * scopes, 1]
    ages = tf.reshape(tf.stack([users.ages] * 3, axis=1), [-1, 1])
    inside = tf.cast(ages <= list(WINDOWS.values()), tf.float32)
    counts = tf.math.unsorted_segment_sum(inside, of_events, tf.size(distinct))
    since = tf.minimum(tf.math.unsorted_segment_min(ages, of_events, tf.size(distinct)), NEVER)
    return tf.reshape(tf.gather(tf.concat([counts, since], 1), of_rows), [-1, len(USER_COUNTERS)])
