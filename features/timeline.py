"""Events sorted by owner and time, searched for whole batches at once."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

TIME_BITS = 33


def pack(owners: ArrayLike, times: ArrayLike) -> np.ndarray:
    """One int64 that sorts by owner, then time."""
    return (np.asarray(owners, np.int64) << TIME_BITS) | np.maximum(times, 0)


@dataclass(frozen=True)
class Timeline:
    """Sorted packed keys, with a column of values for each name."""

    keys: np.ndarray
    columns: dict[str, np.ndarray]

    def __getitem__(self, name: str) -> np.ndarray:
        return self.columns[name]

    def before(self, owners: ArrayLike, times: ArrayLike) -> np.ndarray:
        """Where each owner's events strictly before each time end."""
        return np.searchsorted(self.keys, pack(owners, times))

    def latest(self, owners: ArrayLike, times: ArrayLike) -> np.ndarray:
        """Each owner's last row at or before each time, or row 0, which must be the default."""
        rows = np.searchsorted(self.keys, pack(owners, times), side="right") - 1
        return np.where(self.keys[rows] >> TIME_BITS == owners, rows, 0)

    def times(self, rows: ArrayLike) -> np.ndarray:
        return self.keys[np.asarray(rows)] & ((1 << TIME_BITS) - 1)


def spans(starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """All indices of the ranges [start, stop), joined, and for each the range that it is from."""
    lengths = stops - starts
    ranges = np.repeat(np.arange(len(starts)), lengths)
    return np.arange(len(ranges)) + (stops - np.cumsum(lengths))[ranges], ranges


def lists(values: np.ndarray | pa.Array, lengths: np.ndarray) -> pa.LargeListArray:
    """Cut values into consecutive lists. A matrix's rows count as one value each."""
    if isinstance(values, np.ndarray) and values.ndim == 2:
        values, lengths = values.ravel(), lengths * values.shape[-1]
    return pa.LargeListArray.from_arrays(np.concatenate([[0], np.cumsum(lengths)]), values)


def distinct(owners: np.ndarray, times: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct (owner, time) pairs, and each row's place among them."""
    _, first, places = np.unique(pack(owners, times), return_index=True, return_inverse=True)
    return owners[first], times[first], places
