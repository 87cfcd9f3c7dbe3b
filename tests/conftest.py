"""Keras 2 must be chosen before any test module loads TensorFlow."""

import clicktide.pipeline  # noqa: F401
