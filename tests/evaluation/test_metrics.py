import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from clicktide.pipeline.evaluation import jackknife, ranking
from tests.evaluation.synthetic import overall, ranker_columns, retriever_columns


def by_owner(frame, owner, metric, weigh):
    parts = [part for _, part in frame.groupby(owner) if part.label.nunique() == 2]
    return np.average([metric(part) for part in parts], weights=[weigh(p.weight) for p in parts])


@pytest.mark.parametrize(("rate", "size"), [(0.2, 1500), (0.002, 40_000)])
@pytest.mark.parametrize("scorer", ["candidate", "popularity"])  # popularity is full of ties
def test_ranker_metrics_match_scikit_learn(tmp_path, rate, size, scorer):
    columns = ranker_columns(1, size, rate)
    columns["weight"] = np.random.default_rng(0).integers(1, 5, size) / 2
    frame = pd.DataFrame(columns)

    def auc(part):
        return metrics.roc_auc_score(part.label, part[scorer], sample_weight=part.weight)

    def ndcg(part):
        return metrics.ndcg_score([part.label], [part[scorer]])

    expected = {
        "auc": auc(frame),
        "gauc": by_owner(frame, "user_id", auc, np.sum),
        "ndcg": by_owner(frame, "request_id", ndcg, np.mean),
    }
    if scorer == "candidate":
        mean = np.average(frame.label, weights=frame.weight)
        loss = metrics.log_loss(frame.label, frame.candidate, sample_weight=frame.weight)
        constant = metrics.log_loss(frame.label, [mean] * size, sample_weight=frame.weight)
        expected["logloss"] = loss
        expected["normalized_entropy"] = loss / constant
        expected["calibration"] = np.average(frame.candidate, weights=frame.weight) / mean
    found = overall(columns, tmp_path).overall.scores[scorer]
    assert {name: found[name].value for name in expected} == pytest.approx(expected, abs=1e-6)


def test_auc_replicates_equal_leaving_each_group_out():
    random = np.random.default_rng(0)
    group = random.integers(1, 8, 300).astype(np.uint8)
    score, label, weight = (
        random.integers(9, size=300),
        random.random(300) < 0.3,
        random.random(300),
    )
    replicates = ranking.auc(group, score, weight * label, weight * ~label)
    kept = [group != left_out for left_out in range(8)]
    expected = [metrics.roc_auc_score(label[k], score[k], sample_weight=weight[k]) for k in kept]
    assert replicates[:8] == pytest.approx(expected)
    assert len(replicates) == 1 + jackknife.GROUPS


def test_retriever_metrics_by_hand(tmp_path):
    columns = retriever_columns(0, size=4, catalogue=101)
    columns["candidate"] = [1, 3, 51, 0]
    columns["candidate_top"] = [[1, 2], [2, 3], [3], []]
    found = overall(columns, tmp_path).headline()
    assert found["recall@10"] == found["recall@50"] == 0.5
    assert found["recall@60"] == found["reachable"] == 0.75
    assert found["ndcg@10"] == pytest.approx((1 + 1 / 2) / 4)  # 1 / log2(rank + 1)
    assert found["auc"] == pytest.approx((1 + 0.98 + 0.5) / 3)
    assert found["coverage@10"] == pytest.approx(3 / 101)


def test_row_order_changes_nothing_and_the_seed_only_intervals(tmp_path):
    columns = ranker_columns(2, 2000)
    columns["user_id"][:500] = ""
    columns["request_id"][:200] = ""
    order = np.random.default_rng(0).permutation(2000)
    first = overall(columns, tmp_path).overall
    shuffled = overall({name: values[order] for name, values in columns.items()}, tmp_path).overall
    reseeded = overall(columns, tmp_path, seed=1).overall
    for metric in ("auc", "gauc", "ndcg"):
        one, two, three = (part.get("candidate", metric) for part in (first, shuffled, reseeded))
        assert two.interval == pytest.approx(one.interval)
        assert three.value == pytest.approx(one.value)
        assert three.interval != pytest.approx(one.interval)


def test_anonymous_rows_count_by_request(tmp_path):
    columns = ranker_columns(3, 1000) | {"user_id": [""] * 1000}
    assert overall(columns, tmp_path).overall.users == 200


def test_copying_each_users_rows_does_not_narrow_the_interval(tmp_path):
    columns = ranker_columns(4, 2000)
    copies = {name: np.tile(values, 4) for name, values in columns.items()}
    once, often = (overall(c, tmp_path).overall.get("candidate", "auc") for c in (columns, copies))
    assert often.interval == pytest.approx(once.interval)


def test_scores_of_zero_and_one_and_missing_scores_stay_finite(tmp_path):
    columns = ranker_columns(5, 500)
    columns["candidate"] = 1.0 - columns["label"]
    columns["baseline_score"] = np.where(np.arange(500) % 2, np.nan, columns["label"])
    found = overall(columns, tmp_path).overall
    assert found.get("candidate", "logloss").value == pytest.approx(-np.log(1e-7))
    assert found.get("baseline_score", "auc").value == 1


RANKER_KEYS = [
    *(("candidate", name) for name in ("auc", "gauc", "ndcg", "logloss", "calibration")),
    ("candidate", "normalized_entropy"),
    ("difference", "auc"),
]
RETRIEVER_KEYS = [("candidate", "recall@10"), ("candidate", "auc"), ("difference", "ndcg@10")]


@pytest.mark.parametrize(
    ("simulate", "keys"),
    [
        (lambda seed: ranker_columns(seed, 3000, 0.2), RANKER_KEYS),
        (lambda seed: ranker_columns(seed, 25_000, 0.002), RANKER_KEYS),
        (lambda seed: retriever_columns(seed, 1000), RETRIEVER_KEYS),
    ],
    ids=["20%", "0.2%", "retriever"],
)
def test_intervals_cover_the_truth(tmp_path, simulate, keys):
    days = [overall(simulate(seed), tmp_path).overall for seed in range(200)]
    for key in keys:
        truth = np.mean([day.get(*key).value for day in days])
        low, high = np.array([day.get(*key).interval for day in days]).T
        covered = np.mean((low <= truth) & (truth <= high))
        assert 0.9 <= covered <= 0.99, key
