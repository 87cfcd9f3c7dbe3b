"""TFRecord files to shuffled batches."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tensorflow as tf

from clicktide.models.inputs.parsing import parse
from clicktide.schemas.examples import Field

RUN = 8
"""Rows are shuffled in runs of this many: mostly one request, whose user is encoded once."""
SHUFFLED_ROWS = 32_768
OPEN_FILES = 32


@dataclass(frozen=True)
class Period:
    """Some examples: those in the files, or only those within a range of times."""

    files: Sequence[Path]
    rows: int
    times: range | None = None


def read_records(files: Sequence[Path] | tf.Tensor) -> tf.data.Dataset:
    names = files if tf.is_tensor(files) else [str(file) for file in files]
    return _untuned(tf.data.TFRecordDataset(names, "GZIP", buffer_size=2**18))


def _untuned(dataset: tf.data.Dataset) -> tf.data.Dataset:
    """Closing an iterator can wait up to a minute for the sleeping thread that tunes it."""
    options = tf.data.Options()
    options.autotune.enabled = False
    return dataset.with_options(options)


def shuffled_batches(
    period: Period, batch_size: int, prepare: Callable[[tf.Tensor], Any], seed: int
) -> tf.data.Dataset:
    """One pass, in a new order each time that it is iterated."""
    plain = tf.autograph.experimental.do_not_convert
    files = tf.data.Dataset.from_tensor_slices([str(file) for file in period.files])
    runs = files.shuffle(len(period.files), seed).interleave(
        plain(lambda file: read_records(file).batch(RUN)), min(OPEN_FILES, len(period.files))
    )
    if (times := period.times) is not None:

        def within(examples: tf.Tensor) -> tf.Tensor:
            time = parse(examples, {"timestamp": Field("int64")})["timestamp"]
            return examples[(time >= times.start) & (time < times.stop)]

        runs = runs.map(plain(within))
    batches = runs.shuffle(SHUFFLED_ROWS // RUN, seed).rebatch(batch_size).prefetch(2)
    return _untuned(batches.map(plain(lambda examples: prepare(examples))).prefetch(2))
