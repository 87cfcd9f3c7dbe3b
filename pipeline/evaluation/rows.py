"""Reads a predictions file into arrays. User ids become numbers here and go no further."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from clicktide.pipeline.evaluation import jackknife
from clicktide.schemas.errors import InputError

Rows = dict[str, np.ndarray]
Statistics = dict[tuple[str, str], np.ndarray | float]
"""By scorer and metric: jackknife replicates, or a plain number that has no interval."""


class Predictions:
    """One predictions file, read a column at a time."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self._file = pq.ParquetFile(path)
        except (OSError, pa.ArrowInvalid) as error:
            raise InputError(f"{path} cannot be read as Parquet: {error}") from None
        self.names: list[str] = self._file.schema_arrow.names
        self.size: int = self._file.metadata.num_rows

    def column(self, name: str) -> pa.ChunkedArray:
        if name not in self.names:
            raise InputError(f"{self.path}: the column {name} is missing")
        return self._file.read([name]).column(0)

    def numbers(self, name: str) -> np.ndarray:
        return self.column(name).to_numpy()

    def codes(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """A text column as a code for each row, and the text of each code."""
        text = self.column(name).cast(pa.large_string()).fill_null("").combine_chunks()
        encoded = text.dictionary_encode()
        return encoded.indices.to_numpy(), encoded.dictionary.to_numpy(zero_copy_only=False)

    def hashes(self, name: str, seed: int) -> np.ndarray:
        """A seeded hash of a text column. Empty text gives 0."""
        codes, texts = self.codes(name)
        hashes = pd.util.hash_array(texts, hash_key=f"{seed:016x}", categorize=False)
        return np.where(texts == "", np.uint64(0), hashes)[codes]


def read_rows(predictions: Predictions, scorers: tuple[str, ...], seed: int) -> Rows:
    """What the metrics need of each row."""
    present = [name for name in scorers if name in predictions.names or name == "candidate"]
    catalogues = [name for name in predictions.names if name.removesuffix("_catalogue") in present]
    rows = {name: predictions.numbers(name) for name in {*present, *catalogues}}
    rows |= _identities(predictions, seed)
    rows["weight"] = np.ones(predictions.size, np.float32)
    if "weight" in predictions.names:
        rows["weight"] = predictions.numbers("weight")
        if not (np.isfinite(rows["weight"]) & (rows["weight"] >= 0)).all():
            raise InputError(f"{predictions.path}: every weight must be finite and 0 or more")
    return rows


def read_labels(predictions: Predictions) -> np.ndarray:
    label = predictions.numbers("label")
    if not ((label == 0) | (label == 1)).all():
        raise InputError(f"{predictions.path}: every label must be 0 or 1")
    return label


def shown_items(predictions: Predictions) -> Rows:
    """The distinct items in each scorer's top lists, as `<scorer>_shown`."""
    return {
        name.replace("_top", "_shown"): pc.list_flatten(predictions.column(name))
        .unique()
        .to_numpy()
        for name in predictions.names
        if name.endswith("_top") and not name.startswith("slice/")
    }


def _identities(predictions: Predictions, seed: int) -> Rows:
    """Each row's user, request and jackknife group. An anonymous request is a user of its own."""
    user = predictions.hashes("user_id", seed)
    second = pd.util.hash_array(predictions.numbers("timestamp"))
    request = np.zeros_like(user)
    if "request_id" in predictions.names:
        request = predictions.hashes("request_id", seed)
    if (user == 0).any():
        alone = predictions.hashes("item_id", seed) + second
        user = np.where(user, user, pd.util.hash_array(np.where(request, request, alone)))
    request = pd.util.hash_array(user) + np.where(request, request, second)
    return {
        "user": pd.factorize(user)[0].astype(np.int32),
        "request": pd.factorize(request)[0].astype(np.int32),
        "group": jackknife.deal(user),
    }
