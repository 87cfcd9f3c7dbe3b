import json

import numpy as np
import pytest
import tensorflow_model_analysis as tfma
from sklearn.metrics import roc_auc_score

from clicktide.pipeline.evaluation import slices
from clicktide.pipeline.evaluation.analysis import evaluate, load_evaluation
from clicktide.pipeline.evaluation.rows import Predictions
from clicktide.schemas.base import DAY
from clicktide.schemas.errors import InputError
from tests.evaluation.synthetic import ranker_columns, retriever_columns, write


def run(model, columns, folder):
    evaluate(model, write(columns, folder / "predictions.parquet"), folder / "evaluation")
    return load_evaluation(folder / "evaluation")


def test_tfma_opens_the_folder_and_slices_are_exact(tmp_path):
    columns = ranker_columns(0)
    columns["slice/device"] = np.where(np.arange(5000) % 2, "phone", "laptop")
    columns["category"][np.flatnonzero(columns["label"] == 0)[:3]] = "tiny"
    evaluation = run("caen", columns, tmp_path)

    result = tfma.load_eval_result(str(tmp_path / "evaluation"))
    shown = result.get_metrics_for_slice()
    auc = roc_auc_score(columns["label"], columns["candidate"])
    assert shown["auc"]["boundedValue"]["value"] == pytest.approx(auc)
    assert {"live/auc", "auc_diff", "baseline_score/gauc"} <= shown.keys()
    assert dict(result.plots)[()][""][""]["calibrationHistogramBuckets"]["buckets"]

    found = {(part.dimension, part.name): part for part in evaluation.slices}
    label, candidate, live = (columns[name][1::2] for name in ("label", "candidate", "live"))
    assert found["slice/device", "phone"].get("difference", "auc").value == pytest.approx(
        roc_auc_score(label, candidate) - roc_auc_score(label, live)
    )
    assert found["category", "tiny"].caveat == "one class"
    assert found["category", "tiny"].get("candidate", "auc") is None
    for dimension in ("category", "user", "item", "price_states", "discount", "price_change"):
        assert sum(s.examples for s in evaluation.slices if s.dimension == dimension) == 5000
    bins = [part for part in evaluation.calibration if part.scorer == "candidate"]
    assert sum(b.weight * b.observed for b in bins) == pytest.approx(columns["label"].sum())
    assert not any(b"shopper-" in file.read_bytes() for file in (tmp_path / "evaluation").iterdir())


def test_a_retriever_without_a_live_model(tmp_path):
    columns = {k: v for k, v in retriever_columns(0).items() if not k.startswith("live")}
    evaluation = run("dmfp", columns, tmp_path)
    hits = (columns["candidate"] > 0) & (columns["candidate"] <= 10)
    assert evaluation.headline()["recall@10"] == pytest.approx(hits.mean())
    assert evaluation.overall.scores.keys() == {"candidate", "popularity"}


@pytest.mark.parametrize(("model", "size"), [("caen", 0), ("caen", 1), ("caen", 50), ("dmfp", 0)])
def test_undefined_metrics_are_none(tmp_path, model, size):
    columns = ranker_columns(0, size) | {"label": np.zeros(size, int)}
    if model == "dmfp":
        columns = {k: v for k, v in retriever_columns(0, 0).items() if not k.endswith("_top")}
    headline = run(model, columns, tmp_path).headline()
    assert json.dumps(headline, allow_nan=False).startswith(f'{{"examples": {size}, "auc": null')


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [("label", 2, "label"), ("weight", -1, "weight"), ("slice/user_id", "x", "name no user")],
)
def test_bad_predictions_are_named(tmp_path, column, value, message):
    with pytest.raises(InputError, match=message):
        run("caen", ranker_columns(0, 20) | {column: [value] * 20}, tmp_path)


def members(columns, folder, dimension):
    found = slices.slice_rows(Predictions(write(columns, folder / "predictions.parquet")))
    return {name: rows.tolist() for part, name, rows in found if part == dimension}


def test_rows_around_a_price_cut(tmp_path):
    columns = ranker_columns(0, 5) | {
        "item_id": ["a", "a", "a", "a", "b"],
        "timestamp": [0, 2 * DAY - 5, 2 * DAY, 4 * DAY, 2 * DAY - 5],
        "price_change": [0, 0, -0.2, -0.2, 0],
        "seconds_at_price": [0, 0, 0, 2 * DAY, 0],
    }
    expected = {"day before": [1], "first day": [2], "days 2 to 3": [3]}
    assert members(columns, tmp_path, "around_cut") == expected
    assert members(columns, tmp_path, "around_rise") == {}
    assert members(columns, tmp_path, "price_change") == {
        "cut 15 to 30%": [2, 3],
        "none": [0, 1, 4],
    }


def test_small_values_beyond_the_limit_are_pooled(tmp_path, monkeypatch):
    monkeypatch.setattr(slices, "MAX_VALUES", 2)
    columns = ranker_columns(0, 6) | {"category": ["a", "", "b", "a", "", "c"]}
    expected = {"a": [0, 3], "(none)": [1, 4], "(other)": [2, 5]}
    assert members(columns, tmp_path, "category") == expected
