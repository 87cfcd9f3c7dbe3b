"""Arrow columns to tf.Example bytes, and those to TFRecord files."""

import struct
from collections.abc import Iterable, Mapping
from pathlib import Path

import google_crc32c
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from isal import igzip
from tfx_bsl.cc.tfx_bsl_extension.coders import RecordBatchToExamplesEncoder


def encode(columns: Mapping[str, np.ndarray | pa.Array]) -> pa.Array:
    """One serialized tf.Example a row. A missing value becomes empty text, NaN or -1."""
    batch = pa.record_batch({name: _feature(values) for name, values in columns.items()})
    return pa.array(RecordBatchToExamplesEncoder().Encode(batch), pa.large_binary())


def merge(*parts: pa.Array) -> pa.Array:
    """Join examples row by row. Concatenated protos parse as one with the features of all."""
    return pc.binary_join_element_wise(*parts, pa.scalar(b"", pa.large_binary()))


def write_records(batches: Iterable[pa.Array], path: Path) -> None:
    """Write a gzipped TFRecord file, several times as fast as TensorFlow's zlib does."""
    with igzip.IGzipFile(path, "wb", compresslevel=1, mtime=0) as file:
        for records in batches:
            if len(records):
                file.write(_frame(records))


def _feature(values: np.ndarray | pa.Array) -> pa.Array:
    values = pa.array(values) if isinstance(values, np.ndarray) else values
    if pa.types.is_large_list(values.type):
        offsets, values = values.offsets, values.values
    else:
        offsets = np.arange(len(values) + 1)
    if pa.types.is_floating(values.type):
        values = values.cast(pa.float32()).fill_null(np.nan)
    elif pa.types.is_integer(values.type) or pa.types.is_boolean(values.type):
        values = values.cast(pa.int64()).fill_null(-1)
    else:
        values = values.cast(pa.large_binary()).fill_null(b"")
    return pa.LargeListArray.from_arrays(offsets, values)


def _checksums(values: Iterable[bytes]) -> np.ndarray:
    crc = np.fromiter(map(google_crc32c.value, values), np.uint32)
    return (((crc >> 15) | (crc << 17)) + np.uint32(0xA282EAD8)).astype("<u4")


def _as_bytes(values: np.ndarray) -> pa.Array:
    width = pa.binary(values.itemsize)
    fixed = pa.Array.from_buffers(width, len(values), [None, pa.py_buffer(values.tobytes())])
    return fixed.cast(pa.large_binary())


def _frame(records: pa.Array) -> pa.Buffer:
    """Each record as: length, its checksum, the record, its checksum."""
    lengths = pc.binary_length(records).to_numpy().astype("<u8")
    sizes, places = np.unique(lengths, return_inverse=True)
    length_sums = _checksums(struct.pack("<Q", size) for size in sizes)[places]
    record_sums = _checksums(records.to_numpy(zero_copy_only=False))
    framed = merge(_as_bytes(lengths), _as_bytes(length_sums), records, _as_bytes(record_sums))
    return framed.buffers()[2][: int(lengths.sum()) + 16 * len(records)]
