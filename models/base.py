"""What training and export need of a model."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
import tf_keras as keras

from clicktide.models.layers.embedding import IdEmbedding
from clicktide.schemas.stored import Blueprint

Arrays = dict[str, np.ndarray]


class Vocabulary(NamedTuple):
    """Sorted by key. The first entry is nobody."""

    keys: np.ndarray
    counts: np.ndarray
    ids: np.ndarray


class Model(keras.Model):
    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__(name=blueprint.name)
        self.blueprint = blueprint

    def prepare(self, examples: tf.Tensor) -> Any:
        """Serialized examples -> a training batch. It runs in the input pipeline: no weights."""
        raise NotImplementedError

    def batch_loss(self, batch: Any, training: bool) -> tf.Tensor:
        raise NotImplementedError

    def before_training(self, batches: tf.data.Dataset) -> None:
        """Take what a cold start needs from the data."""

    def after_training(self, batches: tf.data.Dataset) -> None:
        """Take what scoring needs from the newest data."""

    def named_variables(self) -> dict[str, tf.Variable]:
        """Every weight, under a name that is its path of attributes. Exports store these names."""
        return {name: part for name, part in _parts(self) if isinstance(part, tf.Variable)}

    def embeddings(self) -> dict[str, IdEmbedding]:
        return {name: part for name, part in _parts(self) if isinstance(part, IdEmbedding)}


def _parts(owner: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(owner, keras.layers.Layer):
        children = [(name, part) for name, part in vars(owner).items() if name[0] != "_"]
    elif isinstance(owner, dict):
        children = [(name.replace("/", "_"), part) for name, part in owner.items()]
    elif isinstance(owner, list):
        children = [(str(place), part) for place, part in enumerate(owner)]
    else:
        return
    for name, part in children:
        yield prefix + name, part
        yield from _parts(part, f"{prefix}{name}-")
