import os
import subprocess
import sys

SCRIPT = """
import tensorflow as tf
try:
    import clicktide.models.weights
except ImportError as error:
    print(error)
else:
    print(tf.keras.Model.__module__)
"""


def test_importing_tensorflow_first_works_or_says_what_to_do():
    environment = {name: v for name, v in os.environ.items() if name != "TF_USE_LEGACY_KERAS"}
    result = subprocess.run(
        [sys.executable, "-c", SCRIPT], env=environment, capture_output=True, text=True, check=True
    )
    assert result.stdout.startswith("tf_keras.") or "TF_USE_LEGACY_KERAS=1" in result.stdout
