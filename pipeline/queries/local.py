"""The client over the pushed SavedModels, with no server."""

import contextlib
from collections.abc import Iterator

import tensorflow as tf

from clicktide.models.serving.session import SessionModel
from clicktide.pipeline.client import Client, Tensors, describe_input
from clicktide.pipeline.live import require_live
from clicktide.schemas.config import Config, ConfigLike, load_config
from clicktide.schemas.signatures import Input


def signature_inputs(model: SessionModel, signature: str) -> dict[str, Input]:
    return {
        name: describe_input(name, tf.as_dtype(info.dtype).name, len(info.tensor_shape.dim))
        for name, info in model.signatures[signature].inputs.items()
    }


class LocalTransport:
    """Loads each model's live version when it is first asked."""

    def __init__(self, config: Config, resources: contextlib.ExitStack) -> None:
        self._config, self._resources = config, resources
        self._models: dict[str, SessionModel] = {}

    def predict(self, model: str, signature: str, inputs: Tensors) -> Tensors:
        return self._model(model).predict(signature, inputs)

    def inputs(self, model: str, signature: str) -> dict[str, Input]:
        return signature_inputs(self._model(model), signature)

    def _model(self, name: str) -> SessionModel:
        if name not in self._models:
            live = require_live(self._config, name)
            with live.store.local(live.number) as folder:
                self._models[name] = self._resources.enter_context(SessionModel(folder))
        return self._models[name]


@contextlib.contextmanager
def open_client(config: ConfigLike) -> Iterator[Client]:
    with contextlib.ExitStack() as resources:
        yield Client(LocalTransport(load_config(config), resources))
