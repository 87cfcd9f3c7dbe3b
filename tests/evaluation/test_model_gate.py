import numpy as np
import pytest

from clicktide.pipeline.model_gate import judge
from clicktide.schemas.model_gate import ModelGate
from tests.evaluation.synthetic import overall, ranker_columns, retriever_columns

PUSHED = {"caen": {"auc": 0.69}, "dmfp": {"auc": 0.8}}


@pytest.fixture
def night(tmp_path):
    def judged(*files, live=PUSHED):
        evaluations = [overall(columns, tmp_path) for columns in files]
        return judge({part.model: part for part in evaluations}, live, ModelGate())

    return judged


def failed(judgement, model="caen"):
    return {check.name: check.reason for check in judgement.checks[model] if not check.passed}


def shuffled(columns, name, seed=0):
    return columns | {name: np.random.default_rng(seed).permutation(columns[name])}


def first_run(columns):
    return {name: values for name, values in columns.items() if not name.startswith("live")}


@pytest.mark.parametrize("rate", [0.02, 0.2])
def test_healthy_small_nights_pass_while_the_click_rate_moves(night, rate):
    nights = [
        night(ranker_columns(seed, 5000, rate, shift=(0.8, 1.2)[seed % 2]), retriever_columns(seed))
        for seed in range(100)
    ]
    passed = sum(not failed(n) and not failed(n, "dmfp") for n in nights)
    assert passed >= 95


@pytest.mark.parametrize(("size", "nights"), [(60, 100), (500, 100), (5000, 50), (100_000, 2)])
def test_models_no_better_than_chance_are_refused_on_a_first_run(night, size, nights):
    for seed in range(nights):
        ranker = first_run(shuffled(ranker_columns(seed, size), "label", seed))
        retriever = first_run(retriever_columns(seed, size, skill=1))
        judgement = night(ranker, retriever, live={})
        assert "AUC floor" in failed(judgement)
        assert "AUC floor" in failed(judgement, "dmfp")
        assert judgement.bad_day is None


def test_a_worse_model_is_refused_and_the_other_is_not(night):
    judgement = night(ranker_columns(0, 50_000, noise=0.8), retriever_columns(0))
    assert failed(judgement).keys() == {"AUC against live"}
    assert not failed(judgement, "dmfp")
    judgement = night(ranker_columns(0), retriever_columns(0, skill=3))
    assert failed(judgement, "dmfp").keys() == {"NDCG@10 against live"}
    assert not failed(judgement)


def test_miscalibration_is_refused_unless_the_live_model_shares_it(night):
    columns = ranker_columns(0, 20_000)
    assert failed(night(columns | {"candidate": columns["candidate"] / 3})).keys() == {
        "calibration"
    }
    assert not failed(night(ranker_columns(0, 20_000, shift=2.5)))


@pytest.mark.parametrize("size", [5000, 50_000])
def test_shuffled_labels_are_a_bad_day_for_both_models(night, size):
    for seed in range(10):
        judgement = night(shuffled(ranker_columns(seed, size), "label"), retriever_columns(0))
        assert "live ranker's AUC fell" in judgement.bad_day
        assert failed(judgement, "dmfp") == {"evaluation day": judgement.bad_day}


def test_a_day_without_clicks_is_bad(night):
    judgement = night(ranker_columns(0) | {"label": np.zeros(5000, int)})
    assert "none of the 5,000 evaluation rows were clicked" in judgement.bad_day


def test_one_collapsed_model_is_not_a_bad_day(night):
    assert not failed(night(shuffled(ranker_columns(0), "live")))
    judgement = night(shuffled(ranker_columns(0), "candidate"))
    assert judgement.bad_day is None
    assert "learned too little" in failed(judgement)["AUC floor"]


@pytest.mark.parametrize("count", [1, 5000])
def test_scores_that_are_not_numbers_are_refused(night, count):
    columns = ranker_columns(0)
    columns["candidate"][:count] = np.nan
    assert f"{count:,} of 5,000 rows" in failed(night(columns))["finite scores"]
