"""Intervals by user: a delete-a-group jackknife.

Users are dealt into `GROUPS` groups by a seeded hash. A statistic is an array of `1 + GROUPS`
replicates: its value on all rows, then its value without each group in turn. Arithmetic on such
arrays gives the replicates of ratios and of paired differences, at the cost of one pass over rows.
"""

import numpy as np
from scipy import special

GROUPS = 100


def deal(user_hash: np.ndarray) -> np.ndarray:
    """Each row's group, counted from 1 so that replicate 0 leaves nothing out."""
    return (user_hash % GROUPS + 1).astype(np.uint8)


def group_sums(group: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.bincount(group, values, minlength=1 + GROUPS)


def total(group: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The replicates of a sum."""
    sums = group_sums(group, values)
    return sums.sum() - sums


def mean(group: np.ndarray, values: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """The replicates of a weighted mean."""
    return total(group, values * weight) / total(group, weight)


def half_widths(group: np.ndarray, statistics: np.ndarray) -> np.ndarray:
    """Half the 95% interval of each statistic [S, 1 + GROUPS]. NaN where there is none."""
    replicates = statistics[:, np.bincount(group, minlength=1 + GROUPS) > 0]
    freedom = replicates.shape[1] - 1
    if freedom < 1:
        return np.full(len(statistics), np.nan)
    return special.stdtrit(freedom, 0.975) * np.sqrt(freedom * replicates.var(axis=1))
