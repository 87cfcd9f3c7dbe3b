"""The retriever's metrics over the whole catalogue, as jackknife replicates."""

import numpy as np

from clicktide.pipeline.evaluation import jackknife
from clicktide.pipeline.evaluation.rows import Rows, Statistics
from clicktide.pipeline.evaluation.view import CUTOFFS

SCORERS = ("candidate", "live", "popularity")


def retriever_statistics(rows: Rows, overall: bool) -> Statistics:
    """All metrics for the whole evaluation; those at the first cutoff for a slice."""
    group, weight = rows["group"], rows["weight"]
    found: Statistics = {}
    for scorer in filter(rows.__contains__, SCORERS):
        rank, catalogue = rows[scorer], rows[f"{scorer}_catalogue"]
        reachable = rank > 0
        discount = 1 / np.log2(np.maximum(rank, 1) + 1.0)
        for k in CUTOFFS if overall else CUTOFFS[:1]:
            hit = reachable & (rank <= k)
            found[scorer, f"recall@{k}"] = jackknife.mean(group, hit, weight)
            found[scorer, f"ndcg@{k}"] = jackknife.mean(group, hit * discount, weight)
        if overall:
            beaten = (catalogue - rank) / np.maximum(catalogue - 1, 1)
            found[scorer, "auc"] = jackknife.mean(group, beaten, reachable & (catalogue > 1))
            found[scorer, "reachable"] = jackknife.mean(group, reachable, weight)
            if f"{scorer}_shown" in rows and reachable.any():
                found[scorer, "coverage@10"] = len(rows[f"{scorer}_shown"]) / int(catalogue.max())
    return found
