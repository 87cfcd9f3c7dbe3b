"""Training on several machines. Each runs `clicktide run`, with its own `TF_CONFIG`.

The chief does the whole run. The others wait for its orders, train with it, and write nothing.
"""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import BaseModel, ValidationError

from clicktide.pipeline.job import Job, load, progress, save
from clicktide.pipeline.noise import diverted_to
from clicktide.schemas.errors import ClicktideError, InputError

if TYPE_CHECKING:
    import tensorflow as tf

ORDER_BYTES = 4096
"""The longest path on Linux."""


class _Task(BaseModel):
    type: str = "worker"
    index: int = 0


class _Cluster(BaseModel):
    cluster: dict[str, list[str]] = {}
    task: _Task = _Task()


class _Order(BaseModel):
    job: Job
    examples: Path


class Team:
    """This process's link to the others. It must be made before TensorFlow runs anything."""

    def __init__(self) -> None:
        self.in_step = True
        progress.info("Waiting for the other workers of TF_CONFIG.")
        import tensorflow as tf

        try:
            self.strategy = tf.distribute.MultiWorkerMirroredStrategy()
        except (RuntimeError, ValueError, tf.errors.OpError) as error:
            raise ClicktideError(f"Cannot join the workers of TF_CONFIG: {error}") from error

    def share(self, text: str = "") -> str:
        """The chief's text. Every process must call this, and waits until all have."""
        import tensorflow as tf

        codes = list(text.encode().ljust(ORDER_BYTES, b"\0"))
        sent = self.strategy.experimental_distribute_values_from_function(
            lambda replica: tf.constant(codes, tf.float32) * (replica.replica_id_in_sync_group == 0)
        )
        total = self.strategy.reduce("sum", sent, None)
        return bytes(total.numpy().astype("uint8")).rstrip(b"\0").decode()

    @contextlib.contextmanager
    def together(self) -> Iterator[None]:
        """After a failure inside it, nobody knows which exchange the others are waiting in."""
        import tensorflow as tf

        self.in_step = False
        try:
            yield
        except tf.errors.OpError as error:
            cause = error.message.strip().splitlines()[-1]
            raise ClicktideError(
                f"Training with the workers of TF_CONFIG failed: {cause}"
            ) from error
        self.in_step = True


_team: Team | None = None


@contextlib.contextmanager
def joined() -> Iterator[bool]:
    """Join the cluster, if `TF_CONFIG` names one. Gives whether this process leads the run."""
    global _team
    if (is_chief := _role()) is None:
        yield True
        return
    with diverted_to():
        _team = team = Team()
    try:
        yield is_chief
    finally:
        _team = None
        if is_chief and team.in_step:
            # The run's own outcome stands, even if a worker has gone since.
            with contextlib.suppress(ClicktideError), diverted_to(), team.together():
                team.share()


@contextlib.contextmanager
def training_devices(job: Job, examples: Path) -> Iterator["tf.distribute.Strategy"]:
    """Call the other workers, if any, to train on these examples."""
    if _team is None:
        from clicktide.models.devices import local_strategy

        yield local_strategy()
        return
    save(_Order(job=job, examples=examples), path := job.work / "order.json")
    with _team.together():
        _team.share(str(path))
        yield _team.strategy


def follow_orders() -> list[str]:
    """Train with the chief until its run ends. Gives the models' names."""
    assert _team is not None
    trained = []
    with diverted_to(), _team.together():
        from clicktide.pipeline.stages.training import fit

        while path := _team.share():
            if not Path(path).exists():
                raise InputError(
                    f"This worker cannot see {path}. Mount `output` at one path on every worker."
                )
            order = load(_Order, Path(path))
            trained.append(fit(order.job, order.examples, _team.strategy).model.name)
            progress.info("Trained %s with the chief.", trained[-1])
    return trained


def _role() -> bool | None:
    """Whether this process is the chief, or None outside a cluster."""
    try:
        spec = _Cluster.model_validate_json(os.environ.get("TF_CONFIG") or "{}")
    except ValidationError as error:
        fault = error.errors()[0]
        where = ".".join(map(str, ["TF_CONFIG", *fault["loc"]]))
        raise InputError(f"{where}: {fault['msg']}") from None
    if unknown := {*spec.cluster, spec.task.type} - {"chief", "worker"}:
        raise InputError(f"TF_CONFIG may name a chief and workers, not {min(unknown)!r}")
    if sum(map(len, spec.cluster.values())) < 2:
        return None
    if not 0 <= spec.task.index < len(spec.cluster.get(spec.task.type, ())):
        raise InputError(f"TF_CONFIG: its cluster has no {spec.task.type} {spec.task.index}")
    leader = "chief" if "chief" in spec.cluster else "worker"
    return (spec.task.type, spec.task.index) == (leader, 0)
