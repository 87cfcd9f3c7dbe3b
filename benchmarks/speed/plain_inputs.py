"""The baselines' input: tf.data, hash tables and padded tensors."""

from collections.abc import Callable, Iterable, Mapping, Sequence

import tensorflow as tf

from clicktide.schemas import examples
from clicktide.schemas.base import DAY
from clicktide.schemas.features import Features

Tensors = dict[str, tf.Tensor | tf.RaggedTensor]
Batch = tuple[Tensors, tf.Tensor]

BATCH = 1024
SHUFFLED_ROWS = 10_000
FEATURES = Features()
FIELDS = {
    **examples.event_fields(),
    **examples.live_fields(FEATURES),
    **examples.label_fields(),
    **examples.user_fields(FEATURES),
    **examples.event_list_fields("recent"),
    **examples.item_fields(FEATURES),
}
VOCABULARIES = {
    "user": ["user_id", "state_user_ids"],
    "item": ["item_id", "history_item_ids", "recent_item_ids"],
    "category": ["category", "history_categories", "recent_categories"],
}
VOCABULARY_OF = {name: owner for owner, names in VOCABULARIES.items() for name in names}
RESERVED_ROWS = 2
"""Row 0 is padding, and row 1 an unknown id."""


def event_columns(*columns: str) -> list[str]:
    return [f"{prefix}_{column}" for prefix in ("history", "recent") for column in columns]


def last_events(rows: Tensors, column: str, count: int) -> tf.RaggedTensor:
    return tf.concat([rows[name] for name in event_columns(column)], 1)[:, -count:]


def days_before(now: tf.Tensor, times: tf.RaggedTensor) -> tf.RaggedTensor:
    seconds = tf.gather(now, times.value_rowids()) - times.values
    return times.with_values(tf.cast(seconds, tf.float32) / DAY)


def padded(lists: tf.RaggedTensor, *shape: int) -> tf.Tensor:
    return lists.to_tensor(shape=[None, *shape])


def batches(
    files: Sequence[str], prepare: Callable[[tf.Tensor], Batch], passes: int | None = None
) -> tf.data.Dataset:
    records = tf.data.TFRecordDataset(files, "GZIP", num_parallel_reads=tf.data.AUTOTUNE)
    shuffled = records.repeat(passes).shuffle(SHUFFLED_ROWS).batch(BATCH)
    return shuffled.map(prepare, tf.data.AUTOTUNE).prefetch(tf.data.AUTOTUNE)


class Reader:
    """Parses only the columns that a model reads, and turns their ids into row numbers."""

    def __init__(self, columns: Iterable[str], vocabularies: Mapping[str, Sequence[str]]) -> None:
        self.spec = feature_spec(columns)
        self.tables = {
            owner: tf.lookup.StaticHashTable(
                tf.lookup.KeyValueTensorInitializer(
                    tf.constant(ids), tf.range(len(ids), dtype=tf.int64) + RESERVED_ROWS
                ),
                default_value=1,
            )
            for owner, ids in vocabularies.items()
        }

    def __call__(self, records: tf.Tensor) -> Tensors:
        rows = tf.io.parse_example(records, self.spec)
        for name in rows.keys() & VOCABULARY_OF.keys():
            table = self.tables[VOCABULARY_OF[name]]
            rows[name] = tf.ragged.map_flat_values(table.lookup, rows[name])
        return rows


def feature_spec(columns: Iterable[str], ids: tf.DType = tf.string) -> dict[str, object]:
    spec = {}
    for name in columns:
        size, dtype = FIELDS[name].size, tf.as_dtype(FIELDS[name].dtype)
        dtype = ids if name in VOCABULARY_OF else dtype
        if size is None:
            spec[name] = tf.io.RaggedFeature(dtype, row_splits_dtype=tf.int64)
        else:
            spec[name] = tf.io.FixedLenFeature([size] if size else [], dtype)
    return spec
