"""Writing a version, and reading its weights and tables back."""

import functools
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import tensorflow as tf

from clicktide.models.base import Arrays, Model
from clicktide.models.caen.ranker import Ranker
from clicktide.models.inputs.parsing import Tensors
from clicktide.models.serving import ranking, retrieval
from clicktide.models.serving.warm_up import write_warm_up
from clicktide.schemas.signatures import Input, ranker_signatures, retriever_signatures
from clicktide.schemas.stored import CARD_FILE, WARMUP_FILE, Card

_VALUE = "/.ATTRIBUTES/VARIABLE_VALUE"


def export(model: Model, tables: Arrays, card: Card, folder: Path) -> None:
    """Write a SavedModel. It takes the arrays out of `tables`, so that they are held only once."""
    module = tf.Module()
    module.weights = model.named_variables()
    module.tables = {name: tf.Variable(tables.pop(name), trainable=False) for name in list(tables)}
    answer: Callable[..., Tensors]
    score: Callable[..., Tensors]
    explain: Callable[..., Tensors]
    if isinstance(model, Ranker):
        inputs = ranker_signatures(model.blueprint.features)
        answer, score, explain = ranking.rank, ranking.score, ranking.explain
    else:
        inputs = retriever_signatures()
        answer, score, explain = retrieval.recommend, retrieval.score, retrieval.explain
    functions: dict[str, Callable[[Tensors], Tensors]] = {
        "serving_default": lambda request: score(model, request["examples"]),
        "explain": lambda request: explain(model, request["examples"]),
    }
    from_snapshot = functools.partial(answer, model, module.tables)
    signatures = {name: _trace(functions.get(name, from_snapshot), inputs[name]) for name in inputs}
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    tf.saved_model.save(module, str(folder), signatures, options)
    (folder / CARD_FILE).parent.mkdir()
    write_card(card, folder)
    write_warm_up(model.blueprint, inputs, folder / WARMUP_FILE)


def write_card(card: Card, folder: Path) -> None:
    (folder / CARD_FILE).write_text(card.model_dump_json(indent=1))


def read_arrays(folder: Path, part: str) -> Arrays:
    """A version's `weights` or `tables`."""
    reader = tf.train.load_checkpoint(str(folder / "variables/variables"))
    return {
        key.removeprefix(f"{part}/").removesuffix(_VALUE).replace(".S", "/"): reader.get_tensor(key)
        for key in reader.get_variable_to_shape_map()
        if key.startswith(f"{part}/")
    }


def _trace(function: Callable[[Tensors], Tensors], inputs: Mapping[str, Input]) -> Any:
    def signature(**request: tf.Tensor) -> Tensors:
        with tf.control_dependencies(_shape_checks(request, inputs)):
            request = {name: tf.identity(values) for name, values in request.items()}
        return function(request)

    specs = {n: tf.TensorSpec([None] * len(i.shape), i.dtype, n) for n, i in inputs.items()}
    return tf.function(signature, autograph=False).get_concrete_function(**specs)


def _shape_checks(request: Tensors, inputs: Mapping[str, Input]) -> list[tf.Operation]:
    """Inputs that share an axis must agree on its size, or the caller is told which do not."""
    checks = []
    sizes: dict[str, tuple[str, tf.Tensor]] = {}
    for name, spec in inputs.items():
        for axis, size in zip(spec.shape, tf.unstack(tf.shape(request[name])), strict=True):
            first, wanted = sizes.setdefault(axis, (name, size))
            if first != name:
                message = f"{name} and {first} must have the same size {axis}"
                checks.append(
                    tf.raw_ops.Assert(condition=size == wanted, data=[message, size, wanted])
                )
    return checks
