"""Training curves as a TensorBoard log."""

from pathlib import Path

import tensorflow as tf

from clicktide.schemas.results import CurvePoint


def write_tensorboard(curve: list[CurvePoint], folder: Path) -> None:
    """Scalars `loss` and `validation_loss`, with the examples seen as the step."""
    # tf.summary.scalar needs the tensorboard package; the writer underneath it does not.
    metadata = tf.compat.v1.SummaryMetadata(plugin_data={"plugin_name": "scalars"})
    writer = tf.summary.create_file_writer(str(folder))
    with writer.as_default():
        for point in curve:
            for name, value in point.model_dump(exclude={"examples"}, exclude_none=True).items():
                tf.summary.write(name, value, step=point.examples, metadata=metadata)
    writer.close()
