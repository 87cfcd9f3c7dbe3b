import tensorflow as tf
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

from clicktide.models.serving import warm_up
from clicktide.schemas.signatures import retriever_signatures
from tests.models.synthetic import blueprint


def test_an_example_that_ends_in_a_zero_byte_stays_whole(tmp_path, monkeypatch):
    example = tf.train.Example()
    example.features.feature["empty"].float_list.SetInParent()
    serialized = example.SerializeToString()
    assert serialized.endswith(b"\0")
    monkeypatch.setattr(warm_up, "_example", lambda blueprint: serialized)
    warm_up.write_warm_up(blueprint("dmfp"), retriever_signatures(), tmp_path / "requests")
    *_, last = tf.data.TFRecordDataset(str(tmp_path / "requests")).as_numpy_iterator()
    request = PredictionLog.FromString(last).predict_log.request
    assert list(request.inputs["examples"].string_val) == [serialized]
