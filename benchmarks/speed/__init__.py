"""clicktide's speed beside its peers and two plain baselines. See `__main__` for the command."""

from clicktide.schemas.runtime import use_keras_2

use_keras_2()
