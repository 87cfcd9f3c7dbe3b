"""Updates a model's weights. Of an embedding table, only the rows that a batch read."""

from typing import Any

import tensorflow as tf
import tf_keras as keras

from clicktide.models.base import Model

legacy = keras.optimizers.legacy
SGD_NORM = 5.0


class _ByRow(keras.optimizers.legacy.Optimizer):
    """Sums the gradients of a repeated row. Few repeat, and hashing all of them is slow."""

    def _create_slots(self, tables: list[tf.Variable]) -> None:
        super()._create_slots(tables)
        for table in tables:
            self.add_slot(table, "scratch", shape=table.shape[:1])

    def _resource_apply_sparse_duplicate_indices(
        self, grad: tf.Tensor, var: tf.Variable, indices: tf.Tensor, **state: Any
    ) -> tf.Variable:
        # Each gradient writes its place at its row. The one whose place stays there takes the rest.
        scratch, places = self.get_slot(var, "scratch"), tf.range(tf.size(indices))
        scratch.scatter_update(tf.IndexedSlices(tf.bitcast(places, tf.float32), indices))
        takers = tf.bitcast(tf.gather(scratch, indices), tf.int32)
        kept, rest = tf.where(takers == places)[:, 0], tf.where(takers != places)[:, 0]
        sums = tf.tensor_scatter_nd_add(
            grad, tf.gather(takers, rest)[:, None], tf.gather(grad, rest)
        )
        return self._resource_apply_sparse(
            tf.gather(sums, kept), var, tf.gather(indices, kept), **state
        )


class LazyAdam(_ByRow, keras.optimizers.legacy.Adam):
    """Keras's Adam decays the moments of every row in every step. This leaves unread rows be."""

    def _resource_apply_sparse(
        self, grad: tf.Tensor, var: tf.Variable, indices: tf.Tensor, apply_state: Any = None
    ) -> tf.Variable:
        at = apply_state[var.device, var.dtype.base_dtype]
        moments = []
        for name, keep, new in (("m", at["beta_1_t"], grad), ("v", at["beta_2_t"], grad * grad)):
            slot = self.get_slot(var, name)
            moments.append(keep * tf.gather(slot, indices) + (1 - keep) * new)
            slot.scatter_update(tf.IndexedSlices(moments[-1], indices))
        step = at["lr"] * moments[0] / (tf.sqrt(moments[1]) + at["epsilon"])
        return _descend(var, indices, step)


class Adagrad(_ByRow, keras.optimizers.legacy.Adagrad):
    """TensorFlow's kernel takes a row at a time. All rows at once is four times as fast."""

    def _resource_apply_sparse(
        self, grad: tf.Tensor, var: tf.Variable, indices: tf.Tensor, apply_state: Any = None
    ) -> tf.Variable:
        at, slot = apply_state[var.device, var.dtype.base_dtype], self.get_slot(var, "accumulator")
        squares = tf.gather(slot, indices) + tf.square(grad)
        slot.scatter_update(tf.IndexedSlices(squares, indices))
        return _descend(var, indices, at["lr_t"] * grad * tf.math.rsqrt(squares))


def _descend(table: tf.Variable, rows: tf.Tensor, step: tf.Tensor) -> tf.Variable:
    """`scatter_sub` for distinct rows, and faster."""
    return table.scatter_update(tf.IndexedSlices(tf.gather(table, rows) - step, rows))


class Optimizer:
    """`rate` scales the learning rates. `state` names all that a warm start carries over."""

    def __init__(self, model: Model, batch_size: int) -> None:
        settings = model.blueprint.settings.training
        tables = {f"{name}-table": layer.table for name, layer in model.embeddings().items()}
        weights = model.named_variables().items()
        dense = {name: w for name, w in weights if w.trainable and name not in tables}
        self.rate = tf.Variable(1.0)
        self._groups = [list(dense.values()), list(tables.values())]
        self._kind, self._batch_size = settings.optimizer, batch_size

        def learning_rate() -> tf.Tensor:
            return self.rate * settings.learning_rate

        moments = {"m": "zeros", "v": "zeros"}
        slots: list[dict[str, Any]]
        if self._kind == "sgd":
            self._optimizers, slots = [legacy.SGD(learning_rate) for _ in range(2)], [{}, {}]
        elif self._kind == "adam":
            self._optimizers = [legacy.Adam(learning_rate), LazyAdam(learning_rate)]
            slots = [moments, moments]
        else:
            adagrad = Adagrad(lambda: self.rate * settings.embedding_learning_rate)
            self._optimizers = [legacy.Adam(learning_rate), adagrad]
            slots = [
                moments,
                {"accumulator": keras.initializers.Constant(settings.embedding_damping)},
            ]

        self.state: dict[str, tf.Variable] = {"steps": self._optimizers[0].iterations}
        if self._kind == "adam":
            self.state["table_steps"] = self._optimizers[1].iterations
        for optimizer, group, starts in zip(self._optimizers, (dense, tables), slots, strict=True):
            for name, variable in group.items():
                for slot, start in starts.items():
                    self.state[f"{name}:{slot}"] = optimizer.add_slot(variable, slot, start)

    def minimize(self, tape: tf.GradientTape, loss: tf.Tensor) -> None:
        """`loss` is this replica's share of the batch's."""
        dense, tables = _sum_over_replicas(tape.gradient(loss, self._groups))
        if self._kind == "sgd":
            clipped, _ = tf.clip_by_global_norm([*dense, *tables], SGD_NORM)
            dense, tables = clipped[: len(dense)], clipped[len(dense) :]
        elif self._kind == "adam_adagrad":
            # As a sum over the batch, an id's gradient does not depend on the batch size.
            tables = [
                g and tf.IndexedSlices(g.values * self._batch_size, g.indices, g.dense_shape)
                for g in tables
            ]
        for optimizer, gradients, group in zip(
            self._optimizers, (dense, tables), self._groups, strict=True
        ):
            pairs = zip(gradients, group, strict=True)
            optimizer.apply_gradients(pairs, experimental_aggregate_gradients=False)


def _sum_over_replicas(gradients: Any) -> Any:
    flat = tf.nest.flatten(gradients)
    present = [gradient for gradient in flat if gradient is not None]
    sums = iter(tf.distribute.get_replica_context().all_reduce("sum", present))
    return tf.nest.pack_sequence_as(gradients, [g if g is None else next(sums) for g in flat])
