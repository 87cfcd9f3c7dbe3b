"""The models that ours are timed against."""

import sys
import types

import numpy as np

import clicktide.models  # noqa: F401

HISTORY = 20


def deepctr_din(users, items, categories, mlp, **options):
    """DeepCTR's DIN, with our widths and history length."""
    # On import DeepCTR asks its registry for a newer version. A benchmark stays offline.
    sys.modules["deepctr.utils"] = types.SimpleNamespace(check_version=lambda version: None)
    from deepctr.feature_column import SparseFeat, VarLenSparseFeat
    from deepctr.models import DIN

    sizes = {"item": (items, 32), "category": (categories, 16)}
    columns = [SparseFeat("user", users, 32), *(SparseFeat(n, *size) for n, size in sizes.items())]
    columns += [
        VarLenSparseFeat(SparseFeat(f"hist_{name}", *size, embedding_name=name), HISTORY)
        for name, size in sizes.items()
    ]
    return DIN(columns, list(sizes), dnn_hidden_units=mlp, **options)


def din_rows(random, rows, users, items, categories):
    """Random rows for DIN. Its ids are row numbers already, so it pays for no look-up."""
    shapes = {
        "user": (users, 1),
        "item": (items, 1),
        "category": (categories, 1),
        "hist_item": (items, HISTORY),
        "hist_category": (categories, HISTORY),
    }
    return {
        name: random.integers(1, size, (rows, width), dtype=np.int32)
        for name, (size, width) in shapes.items()
    }
