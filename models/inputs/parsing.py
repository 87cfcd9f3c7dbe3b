"""Serialized examples to tensors."""

from collections.abc import Mapping

import tensorflow as tf

from clicktide.models.inputs.keys import pair, to_keys
from clicktide.schemas.examples import Field

Tensors = dict[str, tf.Tensor]


def parse(examples: tf.Tensor, fields: Mapping[str, Field]) -> Tensors:
    """Parse these fields, text as it is. A list comes flat, with `<name>/lengths` beside it."""
    dense = {name: field for name, field in fields.items() if field.size is not None}
    lists = {name: field for name, field in fields.items() if field.size is None}
    parsed = tf.raw_ops.ParseExampleV2(
        serialized=examples,
        names=tf.constant([], tf.string),
        sparse_keys=tf.constant([], tf.string),
        dense_keys=tf.constant(list(dense), tf.string),
        ragged_keys=tf.constant(list(lists), tf.string),
        dense_defaults=[tf.constant([], field.dtype) for field in dense.values()],
        num_sparse=0,
        sparse_types=[],
        ragged_value_types=[tf.as_dtype(field.dtype) for field in lists.values()],
        ragged_split_types=[tf.int32] * len(lists),
        dense_shapes=[[field.size] if field.size else [] for field in dense.values()],
    )
    tensors = dict(zip(dense, parsed.dense_values, strict=True))
    for name, values, splits in zip(
        lists, parsed.ragged_values, parsed.ragged_row_splits, strict=True
    ):
        tensors[name], tensors[f"{name}/lengths"] = values, splits[1:] - splits[:-1]
    return tensors


def hashed(tensors: Tensors) -> Tensors:
    """The same, with all text turned into keys."""
    return {name: to_keys(t) if t.dtype == tf.string else t for name, t in tensors.items()}


def own_columns(tensors: Tensors) -> Tensors:
    return {name: values for name, values in tensors.items() if name.startswith("column/")}


def share(keys: tf.Tensor, times: tf.Tensor, enabled: bool) -> tuple[tf.Tensor, tf.Tensor]:
    """The first row of each distinct (key, time), and every row's place among those.

    Rows of one owner and time have the same context, so it is parsed and encoded once.
    `serving_default` does not: its callers' examples need not agree with each other.
    """
    rows = tf.range(tf.size(keys))
    if not enabled:
        return rows, rows
    distinct, places = tf.unique(pair(keys, times))
    return tf.math.unsorted_segment_min(rows, places, tf.size(distinct)), places
