"""Fitting a model: from a cold start with early stopping, or onward from live weights."""

import itertools
import math
import time
import warnings
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import tensorflow as tf

from clicktide.models.base import Arrays, Model
from clicktide.models.devices import Replicas
from clicktide.models.feeding import Period, shuffled_batches
from clicktide.models.optimizers import Optimizer
from clicktide.models.step import has_bfloat16, training_step
from clicktide.models.weights import carry_over
from clicktide.schemas.errors import ClicktideError
from clicktide.schemas.results import CurvePoint

STEPS_PER_PASS = 150
"""Small logs get batches small enough for this many steps."""
CHECKS_PER_EPOCH = 4
DECAY_STEPS = 500
PATIENCE = 2
VALIDATION_ROWS = 65_536
WARM_RATE = 0.5
"""A warm start's share of the learning rates."""


class Trainer:
    def __init__(self, model: Model, rows: int, seed: int) -> None:
        self.model, self.seed = model, seed
        self.settings = model.blueprint.settings.training
        self.batch_size = min(self.settings.batch_size, max(32, rows // STEPS_PER_PASS))
        self.curve: list[CurvePoint] = []
        self.examples, self.seconds = 0, 0.0

        self._last_rate = (self.settings.final_learning_rate or 0) / self.settings.learning_rate
        mixed = self.settings.mixed_precision and has_bfloat16()
        self._precision = tf.bfloat16 if mixed else tf.float32
        self._replicas = replicas = Replicas(model.distribute_strategy)
        with replicas.strategy.scope():
            self._optimizer = Optimizer(model, self.batch_size)
        self.state = self._optimizer.state

        examples = tf.TensorSpec([None], tf.string)
        self._prepare = tf.function(model.prepare, input_signature=[examples], autograph=False)
        batch = self._prepare.get_concrete_function().structured_outputs
        parts = tf.nest.map_structure(tf.TensorSpec.from_tensor, (batch,) * len(replicas.here))

        def on_replicas(share: Callable[[Any], tf.Tensor]) -> Any:
            share = tf.autograph.experimental.do_not_convert(share)
            return tf.function(
                lambda parts: replicas.total(share, parts), input_signature=[parts], autograph=False
            )

        self._step = on_replicas(self._train_step)
        self._loss = on_replicas(lambda batch: model.batch_loss(batch, False) / replicas.count)

    def resume(self, weights: Arrays, optimizer: Arrays | None) -> None:
        """Start from an earlier model's weights and, if it was kept, its optimizer state.

        That state may hold the ids' keys too, where the weights have lost rows since.
        """
        carry_over(self.model, self.model.named_variables(), weights, weights)
        if optimizer is not None:
            # Under another optimizer, only the state that both have.
            shared = {name: slot for name, slot in self.state.items() if name in optimizer}
            carry_over(self.model, shared, optimizer, weights | optimizer)

    def fit_cold(self, earlier: Period, latest: Period | None, learn_latest: bool = True) -> None:
        """Train on `earlier` until the loss on `latest` stops falling, then learn `latest` too.

        Without `learn_latest`, the last pass is over `earlier` once more.
        """
        self.model.before_training(self._whole_batches(earlier))
        count = math.ceil(VALIDATION_ROWS / self.batch_size)
        if latest is None or not (validation := list(self._batches(latest).take(count))):
            self._anneal(earlier, 1, 1.0)
            return
        steps = math.ceil(earlier.rows / self.batch_size)
        interval = math.ceil(steps / min(CHECKS_PER_EPOCH, max(1, steps // 250)))
        variables = [*self.model.weights, *self.state.values()]
        best, best_loss, best_rate, misses = [], math.inf, 1.0, 0
        for epoch, part, is_last in self._parts(earlier, interval):
            self._train(part, self._cold_rate(steps, taken=self.examples // self.batch_size))
            # Every row is learned at least once, so nothing before that can be the best.
            if epoch == 0 and not is_last:
                continue
            loss = float(np.mean([self._loss(batch) for batch in validation]))
            self.curve[-1].validation_loss = loss
            misses = 0 if loss < best_loss * (1 - 1e-4) else misses + 1
            if misses == 0:
                best, best_loss = [variable.numpy() for variable in variables], loss
                best_rate = float(self._optimizer.rate.numpy())
            elif misses == PATIENCE:
                break
        for variable, value in zip(variables, best, strict=True):
            variable.assign(value)
        self._anneal(latest if learn_latest else earlier, 1, best_rate)

    def fit_warm(self, new: Period) -> None:
        self._anneal(new, self.settings.warm_passes, WARM_RATE)

    def _cold_rate(self, epoch: int, taken: int) -> Callable[[int], float]:
        """By default it falls as a square root, which needs no idea of when training will stop."""
        if self.settings.final_learning_rate is None:
            return lambda step: (1 + (taken + step) / DECAY_STEPS) ** -0.5
        return _cosine(1.0, self._last_rate, epoch * self.settings.max_epochs, taken)

    def _batches(self, period: Period) -> tf.data.Dataset:
        """Each batch as a part for each of this process's replicas."""
        return shuffled_batches(
            period,
            self.batch_size,
            lambda examples: tuple(map(self._prepare, self._replicas.split(examples))),
            self.seed,
        )

    def _whole_batches(self, period: Period) -> tf.data.Dataset:
        return shuffled_batches(period, self.batch_size, self._prepare, self.seed)

    def _parts(self, period: Period, steps: int) -> Iterable[tuple[int, Iterable[Any], bool]]:
        """(epoch, up to `steps` batches, whether they end the epoch), for every epoch."""
        batches = self._batches(period)
        count = math.ceil(math.ceil(period.rows / self.batch_size) / steps)
        for epoch in range(self.settings.max_epochs):
            stream = iter(batches)
            for part in range(count):
                is_last = part == count - 1
                yield epoch, itertools.islice(stream, None if is_last else steps), is_last

    def _anneal(self, period: Period, passes: int, rate: float) -> None:
        """Some passes, with the learning rates falling along a cosine."""
        steps = passes * math.ceil(period.rows / self.batch_size)
        batches = self._batches(period).repeat(passes)
        self._train(batches, _cosine(rate, min(rate, self._last_rate), steps))
        self.model.after_training(self._whole_batches(period))

    def _train(self, batches: Iterable[Any], rate: Callable[[int], float]) -> None:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Converting sparse IndexedSlices")
            self._step.get_concrete_function()
        start, losses = time.perf_counter(), []
        for step, batch in enumerate(batches):
            self._optimizer.rate.assign(rate(step))
            losses.append(float(self._step(batch)))
        self.seconds += time.perf_counter() - start
        if not np.isfinite(losses).all():
            raise ClicktideError(
                f"Training {self.model.name} diverged: its loss is not a number. "
                f"Lower {self.model.name}.training.learning_rate."
            )
        for chunk in np.array_split(losses, min(len(losses), 5)) if losses else ():
            self.examples += len(chunk) * self.batch_size
            self.curve.append(CurvePoint(examples=self.examples, loss=chunk.mean()))

    def _train_step(self, batch: Any) -> tf.Tensor:
        with tf.GradientTape() as tape, training_step(self._precision):
            loss = self.model.batch_loss(batch, True) / self._replicas.count
        self._optimizer.minimize(tape, loss)
        return loss


def _cosine(start: float, end: float, steps: int, taken: int = 0) -> Callable[[int], float]:
    return lambda step: (
        end + (start - end) * (1 + math.cos(math.pi * min((taken + step) / steps, 1))) / 2
    )
