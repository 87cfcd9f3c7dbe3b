"""A typed client for the served models: DMFP retrieves and CAEN ranks.

Only `GrpcTransport` loads TensorFlow, whose protocol messages the gRPC API is made of.
"""

import base64
import json
import math
import numbers
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol
from urllib.parse import quote

import numpy as np
import requests

from clicktide.schemas.errors import ClicktideError, InputError
from clicktide.schemas.signatures import MAX_K, RESERVED_INPUTS, Input, retriever_signatures

RANKER = "caen"
RETRIEVER = "dmfp"
TIMEOUT_SECONDS = 10.0
_LATEST_TIMESTAMP = 10**11  # the year 5138 in seconds, 1973 in milliseconds
_DTYPES = {"DT_STRING": "string", "DT_FLOAT": "float32", "DT_INT32": "int32", "DT_INT64": "int64"}

Tensors = dict[str, np.ndarray]
Value = str | float | None
Columns = Mapping[str, Value | Mapping[str, Value] | Sequence[Value]]
Events = Iterable[tuple[str, int]]


class ScoredItem(NamedTuple):
    item_id: str
    score: float


class ServingError(ClicktideError):
    """The server could not be reached, or did not answer the request."""


class Transport(Protocol):
    """A way to call signatures. Text is an object array: `str` in, and `str` or `bytes` out."""

    def predict(self, model: str, signature: str, inputs: Tensors) -> Tensors: ...

    def inputs(self, model: str, signature: str) -> dict[str, Input]: ...


class Client:
    """Every method returns items best first. Timestamps are Unix seconds; the default is now."""

    def __init__(self, transport: Transport) -> None:
        self.transport = transport

    def rank(
        self,
        user_id: str,
        item_ids: Iterable[str],
        *,
        timestamp: int | None = None,
        prices: Mapping[str, float] | None = None,
        recent: Events = (),
        columns: Columns | None = None,
    ) -> list[ScoredItem]:
        """Score candidates with CAEN.

        `prices` maps items to live prices, and `recent` holds (item, timestamp) pairs. In `columns`
        a request column has one value. A candidate column or core attribute has a mapping by item,
        or a list in the order of `item_ids`. What is left out counts as missing or unchanged.
        """
        items, events, given = _ids("item_ids", item_ids), list(recent), dict(columns or {})
        plain = self.transport.inputs(RANKER, "rank")
        live = self.transport.inputs(RANKER, "rank_live")
        own = live.keys() - RESERVED_INPUTS
        if unknown := given.keys() - own:
            raise InputError(
                f"{RANKER} has no column {min(unknown)!r}. Its columns: {sorted(own) or 'none'}"
            )
        if prices:
            given["prices"] = prices
        is_live = bool(events or given.keys() - plain.keys())
        inputs = _request(user_id, timestamp) | {"item_ids": np.array([items], object)}
        if is_live:
            inputs |= _recent(events)
        for name, spec in (live if is_live else plain).items():
            if name not in inputs:
                inputs[name] = _column(name, spec, given.get(name), items)
        if not items:
            return []
        outputs = self.transport.predict(RANKER, "rank_live" if is_live else "rank", inputs)
        return _best_first(items, outputs["scores"][0])

    def retrieve(
        self,
        user_id: str,
        k: int,
        *,
        timestamp: int | None = None,
        recent: Events = (),
        exclude: Iterable[str] = (),
    ) -> list[ScoredItem]:
        """DMFP's top `k` of the catalogue, or fewer if it has no more."""
        events, excluded = list(recent), _ids("exclude", exclude)
        inputs = _request(user_id, timestamp) | {"k": np.array([_count("k", k)], np.int32)}
        signature = "recommend"
        if events or excluded:
            signature = "recommend_live"
            inputs |= _recent(events) | {"exclude_item_ids": np.array([excluded or [""]], object)}
        outputs = self.transport.predict(RETRIEVER, signature, inputs)
        items = [
            item.decode() if isinstance(item, bytes) else item for item in outputs["item_ids"][0]
        ]
        return [row for row in _best_first(items, outputs["scores"][0]) if row.item_id]

    def recommend(
        self,
        user_id: str,
        k: int,
        *,
        candidates: int = 200,
        timestamp: int | None = None,
        prices: Mapping[str, float] | None = None,
        recent: Events = (),
        exclude: Iterable[str] = (),
        columns: Columns | None = None,
    ) -> list[ScoredItem]:
        """Retrieve `candidates` items (`k` at least), and return CAEN's best `k` of them."""
        for name, value in (columns or {}).items():
            if _is_list(value):
                raise InputError(f"{name}: candidates are not known yet, so map items to values")
        count = max(_count("k", k), _count("candidates", candidates))
        timestamp, events = _or_now(timestamp), list(recent)
        found = self.retrieve(user_id, count, timestamp=timestamp, recent=events, exclude=exclude)
        items = [row.item_id for row in found]
        return self.rank(
            user_id, items, timestamp=timestamp, prices=prices, recent=events, columns=columns
        )[:k]


def _best_first(items: list[str], scores: np.ndarray) -> list[ScoredItem]:
    rows = [ScoredItem(*row) for row in zip(items, scores.tolist(), strict=True)]
    return sorted(rows, key=lambda row: -row.score)


def _or_now(timestamp: int | None) -> int:
    # Rounded up: the models see only events before the request, and one may be from this second.
    return math.ceil(time.time()) if timestamp is None else timestamp


def _request(user_id: str, timestamp: int | None) -> Tensors:
    return {
        "user_id": np.array([_text("user_id", user_id)], object),
        "timestamp": np.array([_seconds("timestamp", _or_now(timestamp))], np.int64),
    }


def _recent(events: list[tuple[str, int]]) -> Tensors:
    """Oldest first. No events are sent as one element of padding, so that no tensor is empty."""
    pairs = [(_text("recent", item), _seconds("recent", moment)) for item, moment in events]
    items, moments = zip(*sorted(pairs, key=lambda pair: pair[1]) or [("", 0)], strict=True)
    return {
        "recent_item_ids": np.array([items], object),
        "recent_timestamps": np.array([moments], np.int64),
        "recent_length": np.array([len(pairs)], np.int32),
    }


def _column(name: str, spec: Input, value: Any, items: list[str]) -> np.ndarray:
    """[1] for a request column, [1, N] for a candidate's."""
    convert, dtype = (_text, "object") if spec.dtype == "string" else (_number, spec.dtype)
    if spec.shape == "B":
        return np.array([convert(name, value)], dtype)
    if value is None or isinstance(value, Mapping):
        # Looked up by item, so that a mapping over the whole catalogue costs nothing.
        if value and not isinstance(key := next(iter(value)), str):
            raise InputError(f"{name}: item ids are text, got {key!r}")
        value = [value.get(item) if value else None for item in items]
    elif not _is_list(value) or len(value) != len(items):
        raise InputError(f"{name}: expected a mapping by item, or a list of {len(items)} values")
    return np.array([[convert(name, each) for each in value]], dtype)


def _is_list(value: object) -> bool:
    return isinstance(value, Sequence | np.ndarray) and not isinstance(value, str | bytes)


def _ids(name: str, values: Iterable[str]) -> list[str]:
    if isinstance(values, str):
        raise InputError(f"{name}: expected a list of ids, got the text {values!r}")
    return [_text(name, value) for value in values]


def _text(name: str, value: object) -> str:
    if not isinstance(value, str | None):
        raise InputError(f"{name}: expected text, got {value!r}")
    return str(value or "")


def _number(name: str, value: Any) -> float:
    try:
        number = math.nan if value is None else float(value)
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"{name}: expected a number, got {value!r}") from None
    if abs(number) > float(np.finfo(np.float32).max):
        raise InputError(f"{name}: expected a number that fits float32, got {value!r}")
    return number


def _seconds(name: str, value: Any) -> int:
    if not isinstance(value, numbers.Real) or not 0 <= float(value) < _LATEST_TIMESTAMP:
        raise InputError(f"{name}: expected Unix seconds, got {value!r}")
    return int(float(value))


def _count(name: str, value: int) -> int:
    if not isinstance(value, int | np.integer) or not 1 <= value <= MAX_K:
        raise InputError(f"{name}: expected a whole number from 1 to {MAX_K}, got {value!r}")
    return value


def describe_input(name: str, dtype: str, axes: int) -> Input:
    """An input as `Transport.inputs` returns it, from what a SavedModel says of it."""
    fixed = retriever_signatures()["recommend_live"]
    return Input(dtype, fixed[name].shape if name in fixed else "BN"[:axes])


class _RemoteTransport(ABC):
    def __init__(self, address: str, timeout: float) -> None:
        self._address = address
        self._timeout = timeout
        self._signatures: dict[str, dict[str, Any]] = {}

    @abstractmethod
    def _fetch_signatures(self, model: str) -> dict[str, Any]:
        """The model's SignatureDefs by name, in their JSON form."""

    def inputs(self, model: str, signature: str) -> dict[str, Input]:
        signatures = self._signatures.get(model)
        if signatures is None:
            signatures = self._signatures[model] = self._fetch_signatures(model)
        if signature not in signatures:
            raise self._failure(model, f"it has no signature {signature!r}")
        return {
            name: describe_input(name, _DTYPES[info["dtype"]], len(info["tensor_shape"]["dim"]))
            for name, info in signatures[signature]["inputs"].items()
        }

    def _failure(self, model: str, cause: str) -> ServingError:
        self._signatures.pop(model, None)  # a new version may take other inputs
        return ServingError(f"{model} at {self._address}: {cause}")


class RestTransport(_RemoteTransport):
    """TF Serving's REST API at a URL such as `http://localhost:8501`."""

    def __init__(self, url: str, *, timeout: float = TIMEOUT_SECONDS) -> None:
        if not url.startswith(("http://", "https://")):
            raise InputError(f"expected a URL such as http://localhost:8501, got {url!r}")
        super().__init__(url.rstrip("/"), timeout)
        self._session = requests.Session()

    def close(self) -> None:
        self._session.close()

    def predict(self, model: str, signature: str, inputs: Tensors) -> Tensors:
        columns = {name: tensor.tolist() for name, tensor in inputs.items()}
        body = json.dumps({"signature_name": signature, "inputs": columns}, default=_base64)
        outputs = self._call(model, ":predict", body, "outputs")
        if not isinstance(outputs, dict):  # the server leaves out the name of a lone output
            [name] = self._fetch_signatures(model)[signature]["outputs"]
            outputs = {name: outputs}
        tensors = {name: np.array(values) for name, values in outputs.items()}
        as_served = {"U": "object", "f": "float32"}
        return {
            name: tensor.astype(as_served.get(tensor.dtype.kind, tensor.dtype))
            for name, tensor in tensors.items()
        }

    def _fetch_signatures(self, model: str) -> dict[str, Any]:
        return self._call(model, "/metadata", None, "metadata")["signature_def"]["signature_def"]

    def _call(self, model: str, suffix: str, body: str | None, key: str) -> Any:
        try:
            response = self._session.request(
                "GET" if body is None else "POST",
                f"{self._address}/v1/models/{quote(model, safe='')}{suffix}",
                data=body,
                headers={"Content-Type": "application/json"},
                timeout=self._timeout,
                allow_redirects=False,
            )
        except requests.Timeout as error:
            raise self._failure(model, f"no answer within {self._timeout:g} s") from error
        except requests.RequestException as error:
            raise self._failure(model, "could not connect. Is this the REST port?") from error
        try:
            answer = json.loads(response.content)
        except ValueError:
            answer = None
        if isinstance(answer, dict) and key in answer:
            return answer[key]
        cause = answer.get("error") if isinstance(answer, dict) else None
        cause = cause or "the answer is not TF Serving's"
        raise self._failure(model, f"HTTP {response.status_code}: {cause}")


def _base64(value: bytes) -> dict[str, str]:
    return {"b64": base64.b64encode(value).decode()}


class GrpcTransport(_RemoteTransport):
    """TF Serving's gRPC API, without TLS, at a target such as `localhost:8500`."""

    def __init__(self, target: str, *, timeout: float = TIMEOUT_SECONDS) -> None:
        import grpc
        from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceStub

        super().__init__(target, timeout)
        self._channel = grpc.insecure_channel(target, [("grpc.max_receive_message_length", -1)])
        self._stub = PredictionServiceStub(self._channel)

    def close(self) -> None:
        self._channel.close()

    def predict(self, model: str, signature: str, inputs: Tensors) -> Tensors:
        import tensorflow as tf
        from tensorflow_serving.apis.predict_pb2 import PredictRequest

        request = PredictRequest(
            model_spec={"name": model, "signature_name": signature},
            inputs={name: tf.make_tensor_proto(tensor) for name, tensor in inputs.items()},
        )
        response = self._call(self._stub.Predict, request)
        return {name: tf.make_ndarray(tensor) for name, tensor in response.outputs.items()}

    def _fetch_signatures(self, model: str) -> dict[str, Any]:
        from google.protobuf.json_format import MessageToDict
        from tensorflow_serving.apis.get_model_metadata_pb2 import GetModelMetadataRequest

        request = GetModelMetadataRequest(
            model_spec={"name": model}, metadata_field=["signature_def"]
        )
        packed = self._call(self._stub.GetModelMetadata, request).metadata["signature_def"]
        return MessageToDict(packed, preserving_proto_field_name=True)["signature_def"]

    def _call(self, method: Any, request: Any) -> Any:
        import grpc

        try:
            return method(request, timeout=self._timeout)
        except grpc.RpcError as error:
            cause = {
                "DEADLINE_EXCEEDED": f"no answer within {self._timeout:g} s",
                "UNAVAILABLE": "could not connect. Is this the gRPC port?",
            }.get(error.code().name, f"{error.code().name}: {error.details()}")
            raise self._failure(request.model_spec.name, cause) from error
