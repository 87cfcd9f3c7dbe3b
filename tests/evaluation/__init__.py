"""Tests of the evaluation and the model gate."""

import clicktide.pipeline  # noqa: F401 (chooses Keras 2 before a test imports TFMA)
