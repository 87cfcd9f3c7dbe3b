"""TFDV statistics of each day and table."""

import hashlib
import json
import shutil
from collections.abc import Sequence
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from clicktide.features.calendar import to_date
from clicktide.features.reading.engine import open_engine
from clicktide.pipeline.data_gate.measuring import LogTable
from clicktide.pipeline.data_gate.profiles import (
    GATED_TABLES,
    PROFILES_FILE,
    REFERENCE_DAYS,
    Profile,
    read_profiles,
    write_profiles,
)
from clicktide.pipeline.output_folder import write_atomically

STATISTICS_FILE = "statistics.tfrecord"
DAYS_FILE = "days.json"
CACHE_FORMAT = 1
"""Raise it when the content of a profile changes."""


def compute_statistics(logs: Path, days: Sequence[int], output: Path, cache: Path) -> None:
    """Write the statistics of `days`, and of the four weeks before each, to the folder `output`.

    `cache` is a folder for this function alone. It ends up holding only what this call used.
    """
    import tensorflow as tf
    from tensorflow_metadata.proto.v0.statistics_pb2 import DatasetFeatureStatisticsList

    scratch = cache / "scratch"
    shutil.rmtree(scratch, ignore_errors=True)  # a killed run may have left rows of the logs there
    scratch.mkdir(parents=True, exist_ok=True)
    cache_file = cache / f"profiles-{CACHE_FORMAT}.parquet"
    known = {p.key: p for p in read_profiles(cache_file)} if cache_file.exists() else {}
    wanted = {int(day) - back for day in days for back in range(REFERENCE_DAYS + 1)}
    profiles: list[Profile] = []
    with open_engine(scratch) as engine:
        for name in GATED_TABLES if wanted else ():
            table = LogTable(engine, logs, name)
            current = _identify(table, name, wanted)
            if new := {p.day: p for p in current if p.key not in known}:
                table.measure(new)
                _describe(table, new)
            profiles += [known.get(profile.key, profile) for profile in current]

    write_profiles(cache_file, profiles)
    for outdated in set(cache.glob("profiles-*.parquet")) - {cache_file}:
        outdated.unlink()
    write_atomically(output / PROFILES_FILE, cache_file.read_bytes())
    write_atomically(output / DAYS_FILE, json.dumps(sorted({int(day) for day in days})))
    statistics = DatasetFeatureStatisticsList()
    for profile in profiles:
        statistics.datasets.add().ParseFromString(profile.statistics)
    with tf.io.TFRecordWriter(str(output / STATISTICS_FILE)) as writer:
        writer.write(statistics.SerializeToString())


def _identify(table: LogTable, name: str, wanted: set[int]) -> list[Profile]:
    """An empty profile, with its cache key, for each wanted day that has rows."""
    # A day of prices is measured against earlier prices, so its key covers all earlier days.
    chained = name == "prices"
    state = hashlib.sha256(f"{name} {table.schema.names} {duckdb.__version__}".encode())
    profiles = []
    for day, (rows, digest) in table.digests(
        -(2**31) if chained else min(wanted), max(wanted)
    ).items():
        key = state if chained else state.copy()
        key.update(f"{day} {rows} {digest};".encode())
        if day in wanted:
            profiles.append(Profile(name, day, rows, digest, key.hexdigest()))
    return profiles


def _describe(table: LogTable, profiles: dict[int, Profile]) -> None:
    import tensorflow_data_validation as tfdv
    from tensorflow_data_validation.statistics.stats_impl import generate_statistics_in_memory

    sample = table.sample({day: profile.rows for day, profile in profiles.items()})
    days = sample["day"].to_numpy()
    sample = sample.drop_columns(["day", "nanos"] if "nanos" in sample.schema.names else ["day"])
    features = pa.record_batch({name: _as_lists(sample[name]) for name in sample.schema.names})
    options = tfdv.StatsOptions(num_values_histogram_buckets=2, num_quantiles_histogram_buckets=4)
    for day, profile in profiles.items():
        start, end = np.searchsorted(days, [day, day + 1])
        [dataset] = generate_statistics_in_memory(features[start:end], options).datasets
        dataset.name = f"{to_date(day)}/{profile.table}"
        for feature in dataset.features:
            [column] = feature.path.step
            feature.custom_stats.add(name="exact_rows", num=profile.rows)
            feature.custom_stats.add(name="exact_present", num=profile.present[column])
        profile.statistics = dataset.SerializeToString()


def _as_lists(column: pa.ChunkedArray) -> pa.Array:
    """TFDV's form of a column: a list of one value in each row, or null."""
    values = column.combine_chunks()
    if pa.types.is_integer(values.type):
        values = values.cast(pa.int64())
    offsets = np.concatenate([[0], np.cumsum(pc.is_valid(values).to_numpy(zero_copy_only=False))])
    return pa.LargeListArray.from_arrays(offsets, values.drop_null(), mask=pc.is_null(values))
