"""The devices that train, and each one's part of a batch."""

import contextlib
import functools
import os
from collections.abc import Callable
from typing import Any

import joblib
import tensorflow as tf


def share_few_cores() -> None:
    """On two cores, whole ops side by side train a tenth or two faster than each op split in two.

    It holds for the process, and does nothing once TensorFlow has run or its threads were set.
    """
    threads = tf.config.threading
    chosen = threads.get_intra_op_parallelism_threads() or os.environ.get("TF_NUM_INTRAOP_THREADS")
    if joblib.cpu_count() == 2 and not chosen:
        with contextlib.suppress(RuntimeError):
            threads.set_intra_op_parallelism_threads(1)
            threads.set_inter_op_parallelism_threads(3)


@functools.cache
def local_strategy() -> tf.distribute.Strategy:
    """Mirrors over this machine's GPUs or, without any, its logical CPUs."""
    devices = tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")
    if len(devices) == 1:
        return tf.distribute.get_strategy()
    return tf.distribute.MirroredStrategy([device.name for device in devices])


class Replicas:
    """Every process reads the same batches, and prepares the parts for its own devices.

    So all take the same number of steps, and together learn what one device would.
    """

    def __init__(self, strategy: tf.distribute.Strategy) -> None:
        self.strategy, self.count = strategy, strategy.num_replicas_in_sync
        self.here: list[int] = []
        strategy.experimental_distribute_values_from_function(
            lambda replica: self.here.append(replica.replica_id_in_sync_group)
        )

    def split(self, examples: tf.Tensor) -> tuple[tf.Tensor, ...]:
        """Neighbours stay together, since they share a user. No part is empty."""
        if self.count == 1:
            return (examples,)
        size = tf.size(examples)
        starts = [size * replica // self.count for replica in self.here]
        stops = [size * (replica + 1) // self.count for replica in self.here]
        return tuple(examples[a : tf.maximum(a + 1, b)] for a, b in zip(starts, stops, strict=True))

    def total(self, function: Callable[[Any], tf.Tensor], parts: tuple[Any, ...]) -> tf.Tensor:
        """The sum, over all replicas, of a function of each one's part."""
        own = self.strategy.experimental_distribute_values_from_function(
            lambda replica: parts[self.here.index(replica.replica_id_in_sync_group)]
        )
        return self.strategy.reduce("sum", self.strategy.run(function, (own,)), None)
