"""Ids as 63-bit hashes. A model holds no raw user id and has no lookup table to initialise."""

import tensorflow as tf


def to_keys(ids: tf.Tensor) -> tf.Tensor:
    """Hash ids. The empty id, which is nobody, gives 0."""
    buckets = 2**63 - 1
    return tf.bitwise.bitwise_xor(
        tf.strings.to_hash_bucket_fast(ids, buckets), tf.strings.to_hash_bucket_fast("", buckets)
    )


def find(sorted_keys: tf.Variable | tf.Tensor, keys: tf.Tensor) -> tf.Tensor:
    """The place of each key among sorted ones that start with 0; place 0 for an unknown key."""
    # Gathering from the variable itself would make TensorFlow copy it on every later read.
    known = tf.convert_to_tensor(sorted_keys)
    flat = tf.reshape(keys, [1, -1])
    places = tf.raw_ops.UpperBound(sorted_inputs=tf.expand_dims(known, 0), values=flat) - 1
    return tf.reshape(tf.where(tf.gather(known, places) == flat, places, 0), tf.shape(keys))


def pair(keys: tf.Tensor, numbers: tf.Tensor) -> tf.Tensor:
    """One key for a key and a number."""
    return tf.bitwise.bitwise_xor(keys, tf.cast(numbers, tf.int64) * 0x2545F4914F6CDD1D)
