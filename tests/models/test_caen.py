"""CAEN's layers against their equations."""

import numpy as np
import pytest
import tensorflow as tf
from scipy.special import expit

from clicktide.models.caen import layers
from clicktide.models.caen.item_encoder import TIMING_SCALE
from clicktide.models.encoders.recurrent import GRUA
from clicktide.models.inputs.candidates import parse_ranker_batch
from clicktide.models.layers.gru import GRU
from clicktide.models.layers.standardize import LIMIT, Standardize
from tests.models import equations
from tests.models.encoder_equations import mean
from tests.models.equations import assert_close, linear
from tests.models.synthetic import keys, mixed_batch, normal, random_model, randomized, serialized

LENGTHS = [3, 0, 1, 4]
OWNERS = np.repeat(np.arange(4, dtype=np.int32), LENGTHS)


@pytest.mark.parametrize("kind", [GRU, layers.StateEvolution, layers.FrequencyExtraction])
@pytest.mark.parametrize("longest", [4, 9])
def test_gru_over_lists(kind, longest):
    layer, inputs = randomized(kind(3, 5)), normal(8, 3)
    expected = np.concatenate([equations.gru(layer, inputs[n == OWNERS]) for n in range(4)])
    assert_close(layer.over_lists(tf.constant(inputs), tf.constant(LENGTHS), longest), expected)
    assert_close(layer.step(inputs[1:3], np.float32(expected[:2])), expected[1:3])


def test_gru_gradient_equals_finite_differences():
    layer, inputs, direction = randomized(GRU(2, 3)), tf.constant(normal(4, 2, 2)), normal(4, 2, 3)
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        total = tf.reduce_sum(layer(inputs) * direction)
    gradients = tape.gradient(total, [inputs, *layer.weights])
    values = [np.float64(value) for value in (inputs, *layer.weights)]

    def total_at(value, place, step):
        value[place] += step
        hidden = [equations.gru_with(values[1:], values[0][:, n]) for n in range(2)]
        value[place] -= step
        return np.sum(np.stack(hidden, 1) * direction)

    for value, gradient in zip(values, gradients, strict=True):
        places = np.ndindex(value.shape)
        slopes = [(total_at(value, p, 1e-6) - total_at(value, p, -1e-6)) / 2e-6 for p in places]
        assert_close(np.ravel(gradient), slopes)


def test_attribute_embedding():
    layer, traits = randomized(layers.AttributeEmbedding(1, 4)), normal(3, 6)
    scaled = traits * np.array(layer._scales)
    expected = np.tanh(linear(layer.project, np.sign(scaled) * np.log1p(np.abs(scaled))))
    assert_close(layer(traits), expected)


@pytest.mark.parametrize(("heads", "scale"), [(1, 1), (2, 1), (3, 300)])
def test_attribute_attention(heads, scale):
    layer = randomized(layers.AttributeAttention(6, heads))
    attributes, users = normal(4, 6) * scale, normal(8, 6)
    expected = [
        equations.attribute_attention(layer, attributes[n], users[n == OWNERS]) for n in range(4)
    ]
    assert_close(layer(attributes, users, np.arange(8), OWNERS), expected, 1e-4)
    assert_close(expected[2], users[3])  # Values are not projected.


def test_personalized_attention():
    layer = randomized(layers.PersonalizedAttention(6, 2))
    (users, current), (hidden, past) = normal(2, 4, 6), normal(2, 8, 6)
    found, weights = layer(users, current, layer.remember(hidden, past), OWNERS)
    expected = [
        equations.personalized_attention(
            layer, users[n], current[n], hidden[n == OWNERS], past[n == OWNERS]
        )
        for n in range(4)
    ]
    assert_close(found, expected)
    assert_close(weights.numpy()[:3].sum(0), [1, 1])


@pytest.mark.parametrize(("steps", "padding"), [(4, 0.0), (5, 1e30), (50, np.nan)])
def test_user_encoder_whatever_the_padding(steps, padding):
    layer, events, targets = randomized(GRUA(3, 5, 6, 2)), normal(8, 3), normal(4, 2, 5)
    mask = np.arange(steps) < np.array(LENGTHS)[:, None]
    padded = np.full((4, steps, 3), padding, np.float32)
    padded[mask] = events
    with tf.GradientTape() as tape:
        encoded = layer.encode(tf.constant(padded.swapaxes(0, 1)), tf.constant(mask.T))
        interest, product = layer(targets.reshape(8, 5), encoded, tf.constant([4, 2]))

    hidden = [equations.gru(layer.gru, events[n == OWNERS]) for n in range(4)]
    expected = [
        equations.multi_head(layer, target, hidden[n], hidden[n])
        for n in range(4)
        for target in targets[n]
    ]
    assert_close(interest, expected)
    assert_close(product, expected * linear(layer.query, targets.reshape(8, 5)))
    assert all(np.isfinite(g).all() for g in tape.gradient(product, layer.trainable_weights))


def test_standardize_spares_a_constant_and_clips():
    layer = Standardize(2)
    layer.adapt(np.float32([[1, 5], [5, 5]]))
    assert_close(layer(np.float32([[7, 6], [-1e9, 5]])), [[2, 1], [-LIMIT, 0]])


def item_encoding(model, example):
    """Figure 2 for one row. A live state is one more state, without users."""
    batch = parse_ranker_batch(model.blueprint, serialized([example]), shared=False)
    encoder, stored, now = model.item_encoder, batch.items.states, batch.candidates.state
    traits, timing = stored.traits, stored.timing
    if batch.candidates.opens[0]:
        traits, timing = np.vstack([traits, now.traits]), np.vstack([timing, now.timing])
    attributes, timing = model.attribute(traits).numpy(), np.float64(timing) * TIMING_SCALE
    user = model.user(batch.users.keys).numpy()[0]
    users = model.user(batch.items.users).numpy()[batch.items.user_places]
    owners = np.repeat(range(len(example["state_prices"])), example["state_user_counts"])

    variant = model.blueprint.caen.item_encoder
    audience = [
        mean(users[owners == n])
        if variant == "caen_nh"
        else equations.attribute_attention(
            encoder.attribute_attention, attribute, users[owners == n]
        )
        for n, attribute in enumerate(attributes)
    ]
    inputs = np.hstack([audience, attributes, timing[:, 2:]])
    if variant == "caen_ns":
        hidden = np.tanh(linear(encoder.evolution.project, inputs))
    else:
        hidden = equations.gru(encoder.evolution, inputs)
    rhythm = [] if variant == "caen_nf" else equations.gru(encoder.frequency, timing[:, :2])[-1]
    attended = equations.personalized_attention(
        encoder.personalized_attention, user, attributes[-1], hidden, attributes
    )
    return np.concatenate([attended, rhythm, user * attended, user * audience[-1], audience[-1]])


@pytest.mark.parametrize("variant", ["caen", "caen_ns", "caen_nh", "caen_nf"])
def test_item_encoder_as_a_whole(variant):
    model, examples = random_model("caen", item_encoder=variant), mixed_batch()
    batch, _ = model.prepare(serialized(examples))
    assert batch.candidates.opens.numpy().sum() == 3
    by_item, by_state = model.encode_items(batch.items)
    outputs, _ = model.item_encoder(
        tf.gather(model.user(batch.users.keys), batch.row_users),
        model.attribute(batch.candidates.state.traits),
        batch.candidates,
        {name: tf.gather(values, batch.row_items) for name, values in by_item.items()},
        by_state,
    )
    assert_close(tf.concat(outputs, 1), [item_encoding(model, example) for example in examples])


def test_the_ranker_reads_the_last_events_oldest_first():
    model = random_model("caen")
    users = model.prepare(serialized(mixed_batch()[:1]))[0].users
    assert len(users.items) > model.blueprint.caen.history == 4
    ages = 0.1 * np.log1p(users.ages)[:, None]
    events = np.hstack([model.item(users.items), model.category(users.categories), ages])
    values = linear(model.user_encoder.value, equations.gru(model.user_encoder.gru, events[-4:]))
    assert_close(model.encode_users(users)["values"][0], np.split(values, 2, axis=1))


def test_the_loss_is_the_weighted_cross_entropy():
    model = random_model("caen")
    model.position.assign(tf.zeros_like(model.position))
    examples = [e | {"weight": 1.0 + n} for n, e in enumerate(mixed_batch())]
    batch = model.prepare(serialized(examples))
    rates = expit(np.float64(model(batch[0]).logits))
    clicked, weights = (np.array([e[name] for e in examples]) for name in ("clicked", "weight"))
    losses = -clicked * np.log(rates) - (1 - clicked) * np.log(1 - rates)
    assert_close(model.batch_loss(batch, False), np.mean(weights * losses))


def test_affinity_pools_the_whole_history_beyond_what_the_gru_reads():
    model, examples = random_model("caen"), mixed_batch()
    batch = model.prepare(serialized(examples))[0]
    pooled = tf.gather(model.encode_users(batch.users)["pooled"], batch.row_users)
    for example, found in zip(examples, pooled, strict=True):
        items = example["history_item_ids"] + example["recent_item_ids"]
        categories = example["history_categories"] + example["recent_categories"]
        sums = [
            np.sum(embedding(keys(ids)), axis=0)
            for embedding, ids in ((model.item, items), (model.category, categories))
        ]
        assert_close(found, np.concatenate(sums) / np.sqrt(len(items) + 1))
