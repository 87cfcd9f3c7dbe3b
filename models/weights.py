"""Making models, and moving weights between them by id."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq
import tensorflow as tf

from clicktide.models.base import Arrays, Model, Vocabulary
from clicktide.models.caen.ranker import Ranker
from clicktide.models.dmfp.retriever import Retriever
from clicktide.models.inputs.keys import find, to_keys
from clicktide.schemas.stored import Blueprint


def vocabulary_of(ids: np.ndarray, counts: np.ndarray) -> Vocabulary:
    ids = np.concatenate([np.array([b""], object), ids])
    keys, order = np.unique(to_keys(tf.constant(ids, tf.string)).numpy(), return_index=True)
    return Vocabulary(keys, np.append(0, counts)[order], ids[order])


def read_vocabularies(path: Path, min_count: int) -> dict[str, Vocabulary]:
    """From a table of (vocabulary, id, count). A name that it lacks has only the unknown row."""
    empty = vocabulary_of(np.array([], object), np.array([], int))
    vocabularies: dict[str, Vocabulary] = defaultdict(lambda: empty)
    counts = pq.read_table(path, filters=pc.field("count") >= min_count)
    for name in counts["vocabulary"].unique().to_pylist():
        rows = counts.filter(pc.field("vocabulary") == name)
        vocabularies[name] = vocabulary_of(rows["id"].to_numpy(), rows["count"].to_numpy())
    return vocabularies


def new_model(blueprint: Blueprint, vocabularies: Mapping[str, Vocabulary]) -> Model:
    """Made in the scope of a distribution strategy, it trains on that strategy's devices."""
    return (Ranker if blueprint.name == "caen" else Retriever)(blueprint, vocabularies)


def on_one_device(model: Model) -> Model:
    """A trained model as scoring and export need it: with plain variables, not mirrored ones."""
    if model.distribute_strategy is tf.distribute.get_strategy():
        return model
    weights = {name: mirrored.numpy() for name, mirrored in model.named_variables().items()}
    return restore_model(model.blueprint, weights, np.array([], np.int64))


def restore_model(blueprint: Blueprint, weights: Arrays, without_users: np.ndarray) -> Model:
    """The model that had these weights, less the rows of some users' keys."""
    vocabularies = {}
    for name, keys in weights.items():
        if name.endswith("-keys"):
            name = name.removesuffix("-keys").replace("columns-column_", "column/")
            keys = np.setdiff1d(keys, without_users) if name == "user" else keys
            vocabularies[name] = Vocabulary(keys, np.ones(len(keys)), weights.get("item_ids", keys))
    model = new_model(blueprint, vocabularies)
    carry_over(model, model.named_variables(), weights, weights)
    return model


def carry_over(
    model: Model, variables: Mapping[str, tf.Variable], values: Arrays, earlier: Arrays
) -> None:
    """Assign earlier values to the variables of the same names.

    The rows of an embedding table, and of its optimizer state, follow their ids: `earlier` has
    the keys that they had. A new id keeps its fresh start.
    """
    embeddings = {f"{name}-table": (name, layer) for name, layer in model.embeddings().items()}
    for name, variable in variables.items():
        table = name.split(":")[0]
        if table in embeddings:
            owner, layer = embeddings[table]
            old_rows = find(earlier[f"{owner}-keys"], layer.keys.value()).numpy()
            rows = np.union1d([0], np.flatnonzero(old_rows))
            merged = variable.numpy()
            merged[rows] = values[name][old_rows[rows]]
            variable.assign(merged)
        elif name != "item_ids" and not name.endswith("-keys"):
            variable.assign(values[name])
