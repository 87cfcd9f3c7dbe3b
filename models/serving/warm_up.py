"""The requests that TF Serving replays before a version takes traffic. They name no real id."""

import math
from collections.abc import Mapping
from pathlib import Path

import tensorflow as tf
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

from clicktide.schemas import examples
from clicktide.schemas.signatures import Input
from clicktide.schemas.stored import Blueprint

SIZES = {"B": 1, "N": 200, "L": 3, "E": 3}
VALUES = {"string": b"warm-up", "float32": 1.0, "int32": 2, "int64": 1}


def write_warm_up(
    blueprint: Blueprint, signatures: Mapping[str, Mapping[str, Input]], path: Path
) -> None:
    values = {"examples": _example(blueprint), "timestamp": 2}
    with tf.io.TFRecordWriter(str(path)) as writer:
        for signature, inputs in signatures.items():
            log = PredictionLog()
            request = log.predict_log.request
            request.model_spec.name, request.model_spec.signature_name = blueprint.name, signature
            for name, spec in inputs.items():
                shape = [SIZES[axis] for axis in spec.shape]
                # A plain list, since NumPy would cut the zero bytes off the end of an example.
                tensor = [values.get(name, VALUES[spec.dtype])] * math.prod(shape)
                request.inputs[name].CopyFrom(tf.make_tensor_proto(tensor, spec.dtype, shape))
            writer.write(log.SerializeToString())


def _example(blueprint: Blueprint) -> bytes:
    """An example with one of everything."""
    features = blueprint.features
    fields = examples.event_fields() | examples.live_fields(features)
    fields |= examples.user_fields(features) | examples.item_fields(features)
    sizes = {
        "state_markets": examples.MARKET_QUANTILES,
        "state_attributes": len(features.other_attributes),
    }
    kinds = {"string": "bytes_list", "float32": "float_list", "int64": "int64_list"}
    example = tf.train.Example()
    for name, field in fields.items():
        values = getattr(example.features.feature[name], kinds[field.dtype]).value
        values.extend([VALUES[field.dtype]] * sizes.get(name, field.size or 1))
    return example.SerializeToString(deterministic=True)
