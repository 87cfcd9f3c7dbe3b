"""The client against test doubles on loopback, which check what is sent as TF Serving would."""

import json
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import numpy as np
import pytest

from clicktide.pipeline.client import Client, GrpcTransport, RestTransport, ServingError
from clicktide.schemas.errors import InputError
from clicktide.schemas.features import Features
from clicktide.schemas.signatures import NO_ITEM_SCORE, ranker_signatures, retriever_signatures

NOW = 1_740_000_001  # float32 cannot hold it
NAN = float("nan")
COLUMNS = {
    "device": {"scope": "request", "type": "categorical"},
    "basket": {"scope": "request", "type": "numeric"},
    "badge": {"scope": "candidate", "type": "categorical"},
}
CLICK_RATES = {"a": 0.125, "b": 0.25, "茶": 0.5}  # in the retriever's order
DTYPES = {"string": "DT_STRING", "float32": "DT_FLOAT", "int32": "DT_INT32", "int64": "DT_INT64"}
JSON_TYPES = {"string": (str, dict), "float32": float, "int32": int, "int64": int}


class Models:
    """Records calls and gives fixed scores. A live price adds 0.5."""

    def __init__(self):
        features = Features(columns=COLUMNS, core_attributes=("price", "promotion"))
        self.signatures = {"caen": ranker_signatures(features), "dmfp": retriever_signatures()}
        self.calls, self.metadata_calls = [], 0
        self.awake = threading.Event()
        self.awake.set()

    def metadata(self, model):
        self.metadata_calls += 1
        if model not in self.signatures:
            raise ValueError("Servable not found")

        def info(spec):
            shape = {"dim": [{"size": "-1", "name": ""} for _ in spec.shape]}
            return {"dtype": DTYPES[spec.dtype], "tensor_shape": shape}

        return {
            "signature_def": {
                signature: {
                    "inputs": {name: info(spec) for name, spec in inputs.items()},
                    "outputs": {"scores": {}},
                }
                for signature, inputs in self.signatures[model].items()
            }
        }

    def predict(self, model, signature, inputs):
        self.awake.wait()
        specs, sizes = self.signatures[model][signature], {}
        if inputs.keys() != specs.keys():
            raise ValueError("input size does not match signature")
        for name, spec in specs.items():
            for axis, size in zip(spec.shape, np.shape(inputs[name]), strict=True):
                assert sizes.setdefault(axis, size) == size > 0
        self.calls.append((signature, inputs))
        if signature == "serving_default":
            return {"scores": [0.5]}
        if model == "caen":
            scores = np.array([[CLICK_RATES[item] for item in inputs["item_ids"][0]]])
            scores += 0.5 * (np.array(inputs.get("prices", NAN)) > 0)
            return {"scores": scores.tolist(), "snapshot_time": [NOW]}
        [k], [excluded] = inputs["k"], inputs.get("exclude_item_ids", [[]])
        items = ([item for item in CLICK_RATES if item not in excluded] + [""] * k)[:k]
        scores = [-float(place) if item else NO_ITEM_SCORE for place, item in enumerate(items)]
        return {"item_ids": [items], "scores": [scores], "snapshot_time": [NOW]}


@contextmanager
def rest_double(models):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if not self.path.startswith("/v1/models/"):
                return self.send_error(404)
            model = self.path.removeprefix("/v1/models/").removesuffix("/metadata")
            return self.answer(lambda: {"metadata": {"signature_def": models.metadata(model)}})

        def do_POST(self):
            self.answer(self.predict)

        def predict(self):
            model = self.path.removeprefix("/v1/models/").removesuffix(":predict")
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            outputs = models.predict(model, body["signature_name"], body["inputs"])
            for name, spec in models.signatures[model][body["signature_name"]].items():
                values = np.array(body["inputs"][name], object).flat
                assert all(isinstance(value, JSON_TYPES[spec.dtype]) for value in values)
            return {"outputs": outputs if len(outputs) > 1 else outputs["scores"]}

        def answer(self, compute):
            try:
                status, body = 200, compute()
            except ValueError as error:
                status, body = 400, {"error": str(error)}
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(body, ensure_ascii=False).encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


@contextmanager
def grpc_double(models):
    import grpc
    import tensorflow as tf
    from google.protobuf.json_format import ParseDict
    from tensorflow_serving.apis import get_model_metadata_pb2 as metadata
    from tensorflow_serving.apis import predict_pb2
    from tensorflow_serving.apis import prediction_service_pb2_grpc as service

    def plain(tensor):
        array = tf.make_ndarray(tensor)
        if array.dtype == object:
            array = np.vectorize(lambda text: text.decode(errors="replace"))(array)
        return array.tolist()

    class Service(service.PredictionServiceServicer):
        def GetModelMetadata(self, request, context):
            assert request.metadata_field == ["signature_def"]
            found = ParseDict(models.metadata(request.model_spec.name), metadata.SignatureDefMap())
            response = metadata.GetModelMetadataResponse()
            response.metadata["signature_def"].Pack(found)
            return response

        def Predict(self, request, context):
            model, signature = request.model_spec.name, request.model_spec.signature_name
            inputs = {name: plain(tensor) for name, tensor in request.inputs.items()}
            outputs = models.predict(model, signature, inputs)
            for name, spec in models.signatures[model][signature].items():
                assert tf.as_dtype(request.inputs[name].dtype).name == spec.dtype
            tensors = {name: tf.make_tensor_proto(value) for name, value in outputs.items()}
            return predict_pb2.PredictResponse(outputs=tensors)

    server = grpc.server(ThreadPoolExecutor(2))
    service.add_PredictionServiceServicer_to_server(Service(), server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        yield port
    finally:
        server.stop(None).wait()


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture(params=["rest", "grpc"])
def protocol(request):
    return request.param


def connect(protocol, port, **options):
    if protocol == "rest":
        return closing(RestTransport(f"http://127.0.0.1:{port}/", **options))
    return closing(GrpcTransport(f"127.0.0.1:{port}", **options))


@pytest.fixture
def models():
    return Models()


@pytest.fixture
def port(protocol, models):
    with {"rest": rest_double, "grpc": grpc_double}[protocol](models) as port:
        yield port
        models.awake.set()


@pytest.fixture
def client(protocol, port):
    with connect(protocol, port) as transport:
        yield Client(transport)


def test_rank_fills_in_what_is_left_out(client, models):
    assert client.rank("007", ["a", "茶"], timestamp=NOW) == [("茶", 0.5), ("a", 0.125)]
    sent = {"user_id": ["007"], "timestamp": [NOW], "item_ids": [["a", "茶"]]}
    sent |= {"device": [""], "basket": [NAN], "badge": [["", ""]]}
    np.testing.assert_equal(models.calls, [("rank", sent)])


def test_a_live_price_goes_to_rank_live_with_padded_events(client, models):
    best, _ = client.rank("u", ["a", "b"], prices={"a": 7, "elsewhere": 1})
    assert (best.item_id, best.score) == ("a", 0.625)
    [(signature, sent)] = models.calls
    assert signature == "rank_live"
    np.testing.assert_equal([sent["prices"], sent["promotion"]], [[[7, NAN]], [[NAN, NAN]]])
    assert (sent["recent_item_ids"], sent["recent_length"]) == ([[""]], [0])


def test_own_columns_and_core_attributes(client, models):
    client.rank("u", ["a", "b"], columns={"device": "app", "basket": 0, "badge": ["new", None]})
    client.rank("u", ["a", "b"], columns={"promotion": {"b": True}})
    (first, own), (second, live) = models.calls
    assert (first, second) == ("rank", "rank_live")
    assert (own["device"], own["basket"], own["badge"]) == (["app"], [0], [["new", ""]])
    np.testing.assert_equal(live["promotion"], [[NAN, 1]])
    assert models.metadata_calls == 1


def test_retrieve_drops_the_padding(client, models):
    assert client.retrieve("u", 5) == [("a", 0), ("b", -1), ("茶", -2)]
    assert client.retrieve("u", 1, exclude=["a"]) == [("b", 0)]
    assert [signature for signature, _ in models.calls] == ["recommend", "recommend_live"]


def test_recommend_reranks_the_retrieved_items(client, models, monkeypatch):
    monkeypatch.setattr("clicktide.pipeline.client.time", SimpleNamespace(time=lambda: NOW + 0.5))
    recent = iter([("b", NOW), ("a", NOW - 1)])
    columns = {"badge": {"b": "new", "茶": "old"}}
    assert client.recommend("u", 1, candidates=2, recent=recent, columns=columns) == [("b", 0.25)]
    (_, retrieval), (_, ranking) = models.calls
    assert (retrieval["k"], retrieval["exclude_item_ids"]) == ([2], [[""]])
    assert ranking["badge"] == [["", "new"]]
    for sent in (retrieval, ranking):
        assert sent["timestamp"] == [NOW + 1]
        assert sent["recent_item_ids"] == [["a", "b"]]
        assert (sent["recent_timestamps"], sent["recent_length"]) == ([[NOW - 1, NOW]], [2])


def test_recommend_with_few_candidates(client):
    assert len(client.recommend("u", 2, candidates=1)) == 2
    assert len(client.recommend("u", 10)) == 3
    assert client.recommend("u", 10, exclude=CLICK_RATES) == []


def test_inputs_are_those_of_the_signatures(client, models):
    for model, signatures in models.signatures.items():
        assert {name: client.transport.inputs(model, name) for name in signatures} == signatures


@pytest.mark.parametrize("protocol", ["rest"])
@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda c: c.rank("u", ["a"], columns={"devise": "app"}), "no column 'devise'.*'device'"),
        (lambda c: c.rank("u", ["a"], columns={"user_id": "v"}), "no column 'user_id'"),
        (lambda c: c.rank("u", ["a"], columns={"basket": "full"}), "basket: expected a number"),
        (lambda c: c.rank("u", ["a"], columns={"device": {"a": "app"}}), "device: expected text"),
        (lambda c: c.rank("u", ["a"], columns={"badge": "n"}), "a list of 1 values"),
        (lambda c: c.rank("u", ["a"], columns={"badge": ["x", "y"]}), "a list of 1 values"),
        (lambda c: c.rank("u", ["7"], prices={7: 1.0}), "item ids are text"),
        (lambda c: c.rank("u", ["a"], prices={"a": 1e39}), "fits float32"),
        (lambda c: c.rank("u", "ab"), "a list of ids"),
        (lambda c: c.rank("u", ["a"], timestamp=NOW * 1000), "Unix seconds"),
        (lambda c: c.retrieve("u", 1, recent=[(NOW, "a")]), "recent: expected text"),
        (lambda c: c.retrieve("u", 10_001), "from 1 to 10000"),
        (lambda c: c.recommend("u", 0), "k: expected"),
        (lambda c: c.recommend("u", 1, columns={"badge": ["x"]}), "map items to values"),
    ],
)
def test_bad_input_is_not_sent(client, models, call, message):
    with pytest.raises(InputError, match=message):
        call(client)
    assert models.calls == []


def test_the_servers_reason_is_passed_on_and_metadata_is_read_again(client, models):
    client.rank("u", ["a"])
    models.signatures["caen"] = ranker_signatures(Features())
    with pytest.raises(ServingError, match=r"caen at .*127.0.0.1.*does not match signature"):
        client.rank("u", ["a"])
    assert client.rank("u", ["a"]) == [("a", 0.125)]
    with pytest.raises(ServingError, match="Servable not found"):
        client.transport.inputs("other", "rank")
    with pytest.raises(ServingError, match="no signature 'rank'"):
        client.transport.inputs("dmfp", "rank")


def test_a_silent_server(protocol, port, models):
    models.awake.clear()
    with (
        connect(protocol, port, timeout=0.05) as transport,
        pytest.raises(ServingError, match=r"no answer within 0\.05 s"),
    ):
        Client(transport).retrieve("u", 1)


def test_no_server(protocol):
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))  # held, and not listening
        with (
            connect(protocol, ours.getsockname()[1]) as transport,
            pytest.raises(ServingError, match="could not connect"),
        ):
            Client(transport).retrieve("u", 1)


@pytest.mark.parametrize("protocol", ["rest"])
def test_a_wrong_url(port):
    with pytest.raises(InputError, match="expected a URL"):
        RestTransport(f"127.0.0.1:{port}")
    with pytest.raises(ServingError, match="HTTP 404: the answer is not TF Serving's"):
        RestTransport(f"http://127.0.0.1:{port}/shop").inputs("caen", "rank")


def test_serialized_examples_and_a_lone_output(client, models, protocol):
    examples = {"examples": np.array([b"\xff\0"], object)}
    outputs = client.transport.predict("caen", "serving_default", examples)
    assert (outputs["scores"].tolist(), outputs["scores"].dtype) == ([0.5], np.float32)
    sent = {"b64": "/wA="} if protocol == "rest" else "\ufffd"
    assert models.calls == [("serving_default", {"examples": [sent]})]


@pytest.mark.parametrize("protocol", ["rest"])
def test_rest_does_not_load_tensorflow(port):
    script = (
        "import sys; from clicktide.pipeline.client import *\n"
        f"print(Client(RestTransport('http://127.0.0.1:{port}')).recommend('u', 1)[0].score)\n"
        "print('tensorflow' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script]).split() == [b"0.5", b"False"]
