"""DMFP's layers and losses against their equations."""

import numpy as np
import pytest
import tensorflow as tf
from scipy.special import log_expit, logsumexp

from clicktide.models.dmfp import layers, retriever
from clicktide.schemas.base import DAY
from tests.models import equations, synthetic
from tests.models.equations import assert_close
from tests.models.synthetic import NOW, normal, random_model, randomized, row_of, serialized

AS_PUBLISHED = {"counters": False, "temperature": None}


def test_time_decay():
    layer = layers.TimeDecay(rate=0.5)
    assert_close(layer(tf.constant([0.0, 1.0, 4.0])), np.exp([0, -0.5, -2]))
    layer.log_rate.assign(-50.0)
    assert_close(layer(tf.constant([1e4])), [1.0])  # The rate never falls below 0.


def test_multi_hop_attention_and_its_penalty():
    layer, items = randomized(layers.MultiHopAttention(6, 3)), normal(4, 6)
    owners, places = np.int32([0, 0, 0, 0, 2, 3, 3]), np.int32([3, 1, 3, 0, 1, 2, 0])
    decay = np.float32([0.0, 0.3, 0.9, 1.0, 0.5, 0.2, 0.7])
    preferences, attention = layer(items, places, decay, owners, tf.constant(4))
    penalties = layers.redundancy_penalty(attention, owners, tf.constant(4))
    events = items[places] * decay[:, None]
    for user in range(4):
        preference, hops, penalty = equations.multi_hop(layer, events[owners == user])
        assert_close(preferences[user], preference)
        assert_close(attention[owners == user], hops.T)
        assert_close(penalties[user], penalty)


def test_the_penalty_is_zero_for_hops_on_different_events():
    # Two hops on one event: A A' - I = [[0, 1], [1, 0]].
    attention = tf.constant([[1.0, 0.0], [0.0, 1.0], [1.0, 1.0]])
    assert_close(layers.redundancy_penalty(attention, [0, 0, 1], 2), [0, 2])


@pytest.mark.parametrize(("length", "padding"), [(3, 0.0), (5, 1e30), (50, np.nan)])
def test_feature_self_attention_whatever_the_padding(length, padding):
    layer, events = randomized(layers.FeatureSelfAttention(4)), normal(6, 4)
    present = np.arange(-length, 0) >= -np.array([[3], [0], [1], [2]])
    padded = np.full((4, length, 4), padding, np.float32)
    padded[present] = events
    with tf.GradientTape() as tape:
        found = layer(tf.constant(padded), tf.constant(present))
    by_user = np.split(events, [3, 3, 4])
    assert_close(found, [equations.feature_self_attention(layer, own) for own in by_user])
    assert all(np.isfinite(g).all() for g in tape.gradient(found, layer.trainable_weights))


def test_vertical_convolution():
    layer, events = randomized(layers.VerticalConvolution(3, 6, 2)), normal(4, 3, 6)
    assert_close(layer(events), [equations.vertical_convolution(layer, own) for own in events])


@pytest.mark.parametrize(
    ("kind", "equation"),
    [(layers.ShortTermMixing, equations.mixing), (layers.FusionGate, equations.fusion)],
)
def test_mixing_and_fusion(kind, equation):
    layer, (first, second) = randomized(kind(6)), normal(2, 4, 6)
    expected = [equation(layer, *both) for both in zip(first, second, strict=True)]
    assert_close(layer(first, second), expected)


def preference(model, example):
    """Figure 2 for one user: the preference and the penalty."""
    ids = example["history_item_ids"] + example["recent_item_ids"]
    times = np.array(example["history_timestamps"] + example["recent_timestamps"])
    ages = (example["timestamp"] - times) / DAY
    items = np.float64(model.item.table)[[row_of(model.item, name) for name in ids]]
    encoder = model.encoder
    long_term, _, penalty = equations.multi_hop(
        encoder.multi_hop, items * equations.time_decay(encoder.long_decay, ages)[:, None]
    )
    last = (items * equations.time_decay(encoder.short_decay, ages)[:, None])[-3:]
    short_term = equations.mixing(
        encoder.mixing,
        equations.feature_self_attention(encoder.self_attention, last),
        equations.vertical_convolution(
            encoder.convolution, np.pad(last, [(3 - len(last), 0), (0, 0)])
        ),
    )
    return equations.fusion(encoder.fusion, long_term, short_term), penalty


def scores_and_targets(model, examples):
    preferences = np.array([preference(model, example)[0] for example in examples])
    targets = np.array([row_of(model.item, example["item_id"]) for example in examples])
    return preferences @ np.float64(model.item.table).T, targets


def test_the_retriever_as_a_whole():
    model, examples = random_model("dmfp", **AS_PUBLISHED), synthetic.mixed_batch()
    batch = model.prepare(serialized(examples))
    expected = [preference(model, example)[0] for example in examples]
    assert_close(tf.gather(model(batch.users)[0], batch.row_users), expected)


def test_softmax_loss_and_its_penalties(monkeypatch):
    monkeypatch.setattr(retriever, "FORGET", 0.0)
    model = random_model(
        "dmfp", **AS_PUBLISHED, training={"dropout": 0, "attention_penalty": 0.3, "l2": 0.01}
    )
    examples = synthetic.mixed_batch()
    scores, targets = scores_and_targets(model, examples)
    # Eq. 28. A target outside the vocabulary teaches nothing.
    losses = (logsumexp(scores, axis=1) - scores[np.arange(len(targets)), targets]) * (targets > 0)
    penalty = np.mean([preference(model, example)[1] for example in examples])
    squares = sum(np.sum(np.float64(w) ** 2) for w in model.trainable_weights if w.shape.rank)

    batch = model.prepare(serialized(examples))
    assert_close(model.batch_loss(batch, False), losses.mean())
    assert_close(model.batch_loss(batch, True), losses.mean() + 0.3 * penalty + 0.01 * squares)


def test_sampled_softmax_is_near_the_full_one():
    items = [f"i{n}" for n in range(2000)]
    examples = [synthetic.example(f"u{n}", items[7 * n], [(items[n], NOW - 1)]) for n in range(64)]
    losses = []
    for negatives in (4000, 200):
        plan = synthetic.blueprint("dmfp", **AS_PUBLISHED, training={"negatives": negatives})
        model = randomized(synthetic.fresh_model(plan, item=items))
        batch = model.prepare(serialized(examples))
        losses.append(float(model.batch_loss(batch, False)))
        assert float(model.batch_loss(batch, False)) == losses[-1]
    # Left uncorrected, the sample's loss would be about log(2000 / 250) = 2.1 lower. The target's
    # own logit is corrected too, which takes off the log of 1 / its chance to be drawn.
    chances = 1 - np.exp(-64 * (2000 - 7 * np.arange(64)) / (1000 * 2001) - 200 / 2001)
    assert losses[1] - np.log(chances).mean() == pytest.approx(losses[0], abs=0.1)


def test_one_negative_loss_draws_an_item_that_the_user_has_not_met():
    plan = synthetic.blueprint("dmfp", **AS_PUBLISHED, training={"loss": "one_negative"})
    model = randomized(synthetic.fresh_model(plan, item=["a", "b", "c", "d", "e"]))
    # Three ids have one vector, so that the loss is the same whichever of them is drawn.
    table = model.item.table.numpy()
    table[[row_of(model.item, name) for name in "cde"]] = table[row_of(model.item, "c")]
    model.item.table.assign(table)
    examples = [
        synthetic.example(f"u{n}", target, [(met, NOW - n - 1)])
        for n, (target, met) in enumerate(["ab", "ba"] * 8)
    ]
    scores, targets = scores_and_targets(model, examples)
    positive, negative = scores[np.arange(16), targets], scores[:, row_of(model.item, "c")]
    expected = -np.mean(log_expit(positive) + log_expit(-negative)) / 2
    assert_close(model.batch_loss(model.prepare(serialized(examples)), False), expected)


def test_default_scores_are_cosines_plus_the_two_boosts():
    model = random_model("dmfp")
    shares = {"b": [0.5, 0.2, 0.1, 0.01], "stranger": [0.3] * 4}
    history = [("a", NOW - 9 * DAY), ("gone", NOW - 5 * DAY), ("a", NOW - 2 * DAY)]
    examples = [
        synthetic.example("ann", "c", history, **synthetic.trending(shares)),
        synthetic.example("bo", "c", snapshot_time=synthetic.MIDNIGHT - DAY),
    ]

    def unit(vectors):
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    def network(layer, inputs):
        hidden = np.maximum(inputs @ layer.hidden.kernel.numpy() + layer.hidden.bias.numpy(), 0)
        return (hidden @ layer.out.kernel.numpy() + layer.out.bias.numpy())[0]

    preferences = np.array([preference(model, example)[0] for example in examples])
    expected = unit(preferences) @ unit(np.float64(model.item.table)).T / 0.1
    levels = np.log(np.array(shares["b"]) * 200 + 0.05)
    trend = network(model.trend, levels) + levels @ model.trend.direct.numpy()[:, 0]
    expected[0, row_of(model.item, "b")] += trend
    # Twice in three events, last two days ago.
    repeat = np.log([2, 3 / 20, 2 / 10 + 0.1, 2.001]) * [1, 0.5, 0.5, 0.1]
    expected[0, row_of(model.item, "a")] += 3 * network(model.repeat, repeat)

    batch = model.prepare(serialized(examples))
    found = model(batch.users)[0]
    assert np.allclose(model.scores(batch, found), expected, atol=1e-4)
    for rows in ([row_of(model.item, name) for name in names] for names in ("dba", "c")):
        assert np.allclose(
            model.scores(batch, found, tf.constant(rows)), expected[:, rows], atol=1e-4
        )
