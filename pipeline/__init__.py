"""The TFX graph, evaluation, gates, report and command line."""

from clicktide.schemas.runtime import use_keras_2

use_keras_2()
