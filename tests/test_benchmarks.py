"""The speed benchmark is fair only if its row-wise baseline builds the examples that we do."""

import pytest
from tensorflow.core.example.example_pb2 import Example

from benchmarks.speed import plain_beam, records
from clicktide.features.simulator import Shop, simulate
from clicktide.models.feeding import read_records


def examples_in(folder, pattern):
    found = {}
    for record in read_records(sorted(folder.glob(pattern))).as_numpy_iterator():
        row = {
            name: list(getattr(feature, feature.WhichOneof("kind") or "float_list").value)
            for name, feature in Example.FromString(record).features.feature.items()
        }
        found[row["request_id"][0], row["item_id"][0]] = row
    return found


def test_the_row_wise_baseline_builds_the_same_examples(tmp_path):
    logs = tmp_path / "logs"
    shop = Shop(users=20, items=15, days=10, impressions_per_day=60, new_items=0.1, base_logit=-1)
    simulate(shop, logs)
    records.examples_stage(str(logs), str(tmp_path / "ours"))
    plain_beam.write(str(logs), str(tmp_path / "plain"))

    ours = examples_in(tmp_path / "ours", "examples/caen/*/*.gz")
    plain = examples_in(tmp_path / "plain", "*.gz")
    assert len(ours) > 400
    assert plain.keys() == ours.keys()
    for key, row in ours.items():
        assert plain[key].keys() == row.keys()
        for name, values in row.items():
            inexact = any(isinstance(value, float) for value in values)
            wanted = pytest.approx(values, rel=1e-5, abs=1e-6) if inexact else values
            assert plain[key][name] == wanted, (key, name)
