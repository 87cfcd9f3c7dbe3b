"""What must hold in a process before TensorFlow loads."""

import os
import sys


def use_keras_2() -> None:
    """Make `tf.keras` mean `tf_keras`, which TFRS and TFMA need, here and in child processes."""
    os.environ["TF_USE_LEGACY_KERAS"] = "1"
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    tensorflow = sys.modules.get("tensorflow")
    if tensorflow is not None and tensorflow.keras.Model.__module__.startswith("keras."):
        raise ImportError(
            "TensorFlow was loaded with Keras 3, and clicktide needs Keras 2. "
            "Import clicktide first, or set TF_USE_LEGACY_KERAS=1 before Python starts."
        )
