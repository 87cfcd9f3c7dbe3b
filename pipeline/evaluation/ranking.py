"""The ranker's metrics, exact and weighted, as jackknife replicates."""

import numpy as np

from clicktide.pipeline.evaluation import jackknife
from clicktide.pipeline.evaluation.rows import Rows, Statistics
from clicktide.pipeline.evaluation.view import DATA

PROBABILITIES = ("candidate", "candidate_rank", "live")
SCORERS = (*PROBABILITIES, "popularity", "baseline_score")
CALIBRATION_BINS = 20
_EPSILON = 1e-7


def ranker_statistics(rows: Rows, overall: bool) -> Statistics:
    """All metrics for the whole evaluation; AUC and calibration for a slice."""
    group, label = rows["group"], rows["label"]
    found: Statistics = {
        (DATA, "clicks"): int(label.sum()),
        (DATA, "click_rate"): jackknife.mean(group, label, rows["weight"]),
    }
    for scorer in filter(rows.__contains__, SCORERS):
        score, weight = scored(rows, scorer)
        clicked = weight * label
        skipped = weight - clicked
        found[scorer, "auc"] = auc(group, score, clicked, skipped)
        if scorer in PROBABILITIES:
            found[scorer, "predicted_rate"] = jackknife.mean(group, score, weight)
            rate = jackknife.mean(group, label, weight)
            found[scorer, "calibration"] = found[scorer, "predicted_rate"] / rate
        if not overall:
            continue
        found[scorer, "unscored"] = int(np.count_nonzero(~np.isfinite(rows[scorer])))
        found[scorer, "gauc"] = grouped_auc(group, rows["user"], score, clicked, skipped)
        found[scorer, "ndcg"] = request_ndcg(group, rows["request"], score, label, weight)
        if scorer in PROBABILITIES:
            loss = jackknife.mean(group, _cross_entropy(label, score), weight)
            found[scorer, "logloss"] = loss
            entropy = np.where(rate * (1 - rate) > 0, _cross_entropy(rate, rate), np.nan)
            found[scorer, "normalized_entropy"] = loss / entropy
    return found


def scored(rows: Rows, scorer: str) -> tuple[np.ndarray, np.ndarray]:
    """A scorer's scores and the rows' weights. A row that it gave no finite score weighs 0."""
    finite = np.isfinite(rows[scorer])
    return np.where(finite, rows[scorer], 0), np.where(finite, rows["weight"], np.float64(0))


def auc(
    group: np.ndarray, score: np.ndarray, clicked: np.ndarray, skipped: np.ndarray
) -> np.ndarray:
    """The weighted share of (clicked, skipped) pairs in the right order. A tie counts half."""
    order = np.argsort(score)
    group, score, clicked, skipped = group[order], score[order], clicked[order], skipped[order]
    first, end = _runs(score)
    wins = clicked * _below(skipped, first, end)
    losses = skipped * (clicked.sum() - _below(clicked, first, end))
    # Leaving a group out removes its wins and its losses, which both hold its inner pairs.
    inner = _wins_within(group, score, clicked, skipped, np.argsort(group, kind="stable"))
    right = wins.sum() - jackknife.group_sums(group, wins + losses - inner)
    return right / (jackknife.total(group, clicked) * jackknife.total(group, skipped))


def grouped_auc(
    group: np.ndarray, user: np.ndarray, score: np.ndarray, clicked: np.ndarray, skipped: np.ndarray
) -> np.ndarray:
    """Per-user AUC weighted by impressions, one-class users left out."""
    wins = _wins_within(user, score, clicked, skipped, np.lexsort((score, user)))
    clicks, skips = np.bincount(user, clicked), np.bincount(user, skipped)
    pairs = clicks * skips
    per_user = np.bincount(user, wins) / np.where(pairs > 0, pairs, 1)
    return jackknife.mean(_group_of(user, group), per_user, (clicks + skips) * (pairs > 0))


def request_ndcg(
    group: np.ndarray, request: np.ndarray, score: np.ndarray, label: np.ndarray, weight: np.ndarray
) -> np.ndarray:
    """NDCG within a request, one-class requests left out. Tied rows share their discounts."""
    order = np.lexsort((-score, request))
    order = order[weight[order] > 0]
    group, request, score, label = group[order], request[order], score[order], label[order]
    place = np.arange(len(order)) - _runs(request)[0]
    discount = 1 / np.log2(place + 2)
    first, end = _runs(request, score)
    running = _running(discount)
    gain = np.bincount(request, label * (running[end] - running[first]) / (end - first))
    size, clicks = np.bincount(request), np.bincount(request, label)
    ideal = np.bincount(request, discount * (place < clicks[request]))
    mixed = (clicks > 0) & (clicks < size)
    request_weight = np.bincount(request, weight[order]) / np.maximum(size, 1) * mixed
    return jackknife.mean(
        _group_of(request, group), gain / np.where(mixed, ideal, 1), request_weight
    )


def calibration_bins(rows: Rows, scorer: str) -> np.ndarray:
    """For bins of about equal size: lower edge, upper edge, weight, clicks, predicted clicks."""
    score, weight = scored(rows, scorer)
    count = int(np.clip(rows["label"].sum() // 30, 5, CALIBRATION_BINS))
    edges = np.quantile(score, np.linspace(0, 1, count + 1))
    place = np.searchsorted(edges[1:-1], score, side="right")
    sums = [np.bincount(place, weight * part, count) for part in (1, rows["label"], score)]
    return np.column_stack([edges[:-1], edges[1:], *sums])[sums[0] > 0]


def _cross_entropy(label: np.ndarray, probability: np.ndarray) -> np.ndarray:
    clipped = np.clip(probability.astype(np.float64), _EPSILON, 1 - _EPSILON)
    return -(label * np.log(clipped) + (1 - label) * np.log1p(-clipped))


def _runs(*keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each sorted row, where its run of equal keys starts and ends."""
    opens = np.ones(len(keys[0]) + 1, bool)
    opens[1:-1] = False
    for key in keys:
        opens[1:-1] |= key[1:] != key[:-1]
    edges = opens.nonzero()[0]
    run = opens[:-1].cumsum()
    return edges[run - 1], edges[run]


def _running(values: np.ndarray) -> np.ndarray:
    """The sum before each row, and then the total."""
    running = np.zeros(len(values) + 1)
    values.cumsum(out=running[1:])
    return running


def _below(weight: np.ndarray, first: np.ndarray, end: np.ndarray) -> np.ndarray:
    """The weight before each row's run, and half of the weight in it."""
    running = _running(weight)
    return (running[first] + running[end]) / 2


def _wins_within(
    owner: np.ndarray,
    score: np.ndarray,
    clicked: np.ndarray,
    skipped: np.ndarray,
    order: np.ndarray,
) -> np.ndarray:
    """Each clicked row's pairs won inside its owner. `order` sorts by owner, then by score."""
    owner, skipped = owner[order], skipped[order]
    below = _below(skipped, *_runs(owner, score[order])) - _running(skipped)[_runs(owner)[0]]
    wins = np.empty(len(order))
    wins[order] = clicked[order] * below
    return wins


def _group_of(owner: np.ndarray, group: np.ndarray) -> np.ndarray:
    """The jackknife group of each user or request."""
    groups = np.zeros(owner.max(initial=-1) + 1, np.uint8)
    groups[owner] = group
    return groups
