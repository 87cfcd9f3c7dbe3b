"""Runs a SavedModel as TF Serving does: in a v1 session, by SignatureDef.

This file imports nothing of clicktide's. As a script it replays an export's warm-up requests.
"""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import tensorflow as tf


class SessionModel:
    def __init__(self, export: Path | str) -> None:
        # On the CPU, whatever trained it, so that what is judged is what any server can run.
        on_cpu = tf.compat.v1.ConfigProto(device_count={"GPU": 0})
        self._session = tf.compat.v1.Session(graph=tf.Graph(), config=on_cpu)
        with self._session.graph.as_default():
            meta_graph = tf.compat.v1.saved_model.loader.load(self._session, ["serve"], str(export))
        self.signatures = dict(meta_graph.signature_def)

    def predict(
        self, signature: str, inputs: Mapping[str, Any], outputs: Sequence[str] | None = None
    ) -> dict[str, np.ndarray]:
        definition = self.signatures[signature]
        feeds = {info.name: inputs[name] for name, info in definition.inputs.items()}
        fetches = {name: definition.outputs[name].name for name in outputs or definition.outputs}
        return self._session.run(fetches, feeds)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._session.close()


def replay(export: Path) -> None:
    """Exit with a message unless every signature answers its warm-up request soundly."""
    from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

    tf.config.set_visible_devices([], "GPU")
    warm_up = tf.data.TFRecordDataset(str(export / "assets.extra/tf_serving_warmup_requests"))
    with SessionModel(export) as model:
        untried = {name for name in model.signatures if not name.startswith("__")}
        for record in warm_up.as_numpy_iterator():
            request = PredictionLog.FromString(record).predict_log.request
            signature = request.model_spec.signature_name
            inputs = {name: tf.make_ndarray(proto) for name, proto in request.inputs.items()}
            outputs = model.predict(signature, inputs)
            if len({values.shape[:1] for values in (*inputs.values(), *outputs.values())}) != 1:
                sys.exit(f"{signature}: inputs and outputs differ in dimension 0")
            if not np.isfinite(outputs["scores"]).all():
                sys.exit(f"{signature}: a score is not finite")
            untried.discard(signature)
    if untried:
        sys.exit(f"no warm-up request for {', '.join(sorted(untried))}")


if __name__ == "__main__":
    replay(Path(sys.argv[1]))
