"""Keras layers, the two models, their training and their export."""

from clicktide.schemas.runtime import use_keras_2

use_keras_2()
