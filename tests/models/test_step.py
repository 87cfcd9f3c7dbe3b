"""The training step's faster ways give what the plain ones do."""

import numpy as np
import pytest
import tensorflow as tf
import tf_keras as keras

from clicktide.models.inputs.lists import Lists
from clicktide.models.optimizers import Adagrad
from clicktide.models.step import product, training_step
from tests.models.equations import assert_close
from tests.models.synthetic import mixed_batch, normal, random_model, serialized


def gradients(model, batch):
    with tf.GradientTape() as tape:
        loss = model.batch_loss(batch, False)
    found = tape.gradient(loss, model.trainable_weights, unconnected_gradients="zero")
    return np.concatenate([np.ravel(tf.convert_to_tensor(gradient)) for gradient in found])


def test_a_training_step_has_the_plain_gradients():
    model = random_model("caen")
    batch = model.prepare(serialized(mixed_batch()))
    with training_step(tf.float32):
        fast = gradients(model, batch)
    assert np.abs(fast).max() > 0
    assert_close(fast, gradients(model, batch))


def test_the_retrievers_gradient_is_the_slope_of_its_loss():
    model = random_model("dmfp")
    batch = model.prepare(serialized(mixed_batch()))
    bias = model.encoder.fusion.gate.bias
    with tf.GradientTape() as tape, training_step(tf.float32):
        loss = model.batch_loss(batch, False)
    slope, start, step = tape.gradient(loss, bias).numpy(), bias.numpy(), 0.01
    losses = []
    for sign in (1, -1):
        bias.assign(start + sign * step * slope / np.linalg.norm(slope))
        losses.append(float(model.batch_loss(batch, False)))
    bias.assign(start)
    assert (losses[0] - losses[1]) / (2 * step) == pytest.approx(np.linalg.norm(slope), rel=0.02)


@pytest.mark.parametrize("owners", [[], [1, 1, 3], [0, 2, 2, 2, 4]])
def test_ordered_lists_equal_unordered_ones(owners):
    values = tf.constant(normal(len(owners), 3))
    fast, plain = (Lists(tf.constant(owners, tf.int32), 5, ordered) for ordered in (True, False))
    for method in (Lists.sum, Lists.mean, Lists.softmax):
        assert_close(method(fast, values), method(plain, values))


def test_only_wide_products_in_a_training_step_lose_precision():
    left, wide, narrow = normal(4, 64), normal(64, 64), normal(64, 8)
    assert_close(product(left, wide), left @ wide)
    with training_step(tf.bfloat16):
        assert_close(product(left, narrow), left @ narrow)
        mixed = product(left, wide)
    assert mixed.dtype == tf.float32
    assert 1e-4 < np.abs(mixed - left @ wide).max() / np.abs(left @ wide).max() < 2e-2


def test_adagrad_equals_that_of_keras():
    start, slopes = normal(6, 3), normal(2, 4, 3)
    tables = []
    for optimizer in (Adagrad(0.2, 1.0), keras.optimizers.legacy.Adagrad(0.2, 1.0)):
        tables.append(table := tf.Variable(start))
        for slope in slopes:
            rows = tf.IndexedSlices(tf.constant(slope), tf.constant([4, 1, 4, 0]))
            optimizer.apply_gradients([(rows, table)])
    assert_close(tables[0].numpy(), tables[1].numpy())
    assert not np.allclose(tables[0].numpy(), start)
