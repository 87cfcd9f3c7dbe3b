"""A row's score depends on that row alone."""

import numpy as np
import pytest
import tensorflow as tf

from clicktide.models.inputs.candidates import parse_ranker_batch
from clicktide.models.inputs.lists import take_or_zero
from clicktide.models.serving import ranking, retrieval
from tests.models.equations import assert_close
from tests.models.synthetic import (
    NOW,
    example,
    mixed_batch,
    random_model,
    row_of,
    serialized,
    trending,
)

both_models = pytest.mark.parametrize("name", ["caen", "dmfp"])


def scores(model, examples):
    explain = ranking.score if model.name == "caen" else retrieval.explain
    return explain(model, serialized(examples))["scores"].numpy()


def loss(model, examples):
    return model.batch_loss(model.prepare(serialized(examples)), False)


@both_models
def test_a_row_scores_the_same_alone_in_a_batch_and_twice(name):
    model, examples = random_model(name), mixed_batch()
    together = scores(model, examples)
    assert len(set(together)) >= len(examples) - 1
    assert np.array_equal(scores(model, examples), together)
    assert_close(scores(model, examples[::-1] * 2), np.tile(together[::-1], 2))
    assert_close([scores(model, [row])[0] for row in examples], together)


def test_sharing_users_and_items_changes_no_score():
    model, examples = random_model("caen"), serialized(mixed_batch())
    shared, apart = (parse_ranker_batch(model.blueprint, examples, on) for on in (True, False))
    assert (len(shared.users.keys), len(shared.items.facts.keys)) == (7, 6)
    assert_close(model(shared).logits, model(apart).logits)


@both_models
def test_room_for_more_events_and_states_changes_no_score_or_loss(name):
    examples = [row for row in mixed_batch() if row["user_id"] != "ann"]
    examples.append(example(history=[(item, NOW - 9 + n) for n, item in enumerate("abc")]))
    tight, roomy = (
        random_model(
            name, {"history": n, "states": n // 2 + 1}, **{"history": n} if name == "caen" else {}
        )
        for n in (5, 50)
    )
    assert_close(scores(roomy, examples), scores(tight, examples))
    assert_close(loss(roomy, examples), loss(tight, examples))


def test_masked_places_read_as_zeros_whatever_they_point_at():
    values, rows = tf.constant([[np.nan], [2.0]]), tf.constant([0, 1, -7, 99])
    assert_close(take_or_zero(values, rows, rows == 1), [[0], [2], [0], [0]])


@both_models
def test_padding_does_not_read_the_unknown_row(name):
    model = random_model(name)
    examples = [example("ann", "b", [("a", NOW - 1)]), example("bo", "c")]
    expected = scores(model, examples)
    for embedding in model.embeddings().values():
        embedding.table[0].assign(tf.fill(embedding.table.shape[1:], np.nan))
    assert_close(scores(model, examples), expected)


@both_models
def test_unknown_is_not_padding_and_ids_are_text(name):
    model = random_model(name)
    pasts = [[], *([(item, NOW - 1)] for item in ("0", "007", "7", "unseen", "also unseen"))]
    found = [scores(model, [example(item="c", history=history)])[0] for history in pasts]
    assert len(set(found[:-1])) == 5
    assert found[-1] == found[-2]
    assert [row_of(model.item, item) > 0 for item in ("0", "unseen", "")] == [True, False, False]


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("caen", {}),
        ("caen", {"item_encoder": "none", "counters": False}),
        ("dmfp", {}),
        ("dmfp", {"training": {"loss": "one_negative", "l2": 0.1}}),
    ],
)
@pytest.mark.parametrize("examples", [mixed_batch(), [example("", "d")]], ids=["mixed", "empty"])
def test_scores_and_gradients_are_finite(name, settings, examples):
    model = random_model(name, **settings)
    examples = [row | trending({"a": [0.5, 0.2, 0.1, 0.01]}) for row in examples]
    with tf.GradientTape() as tape:
        total = model.batch_loss(model.prepare(serialized(examples)), True)
    gradients = [tf.convert_to_tensor(g) for g in tape.gradient(total, model.trainable_weights)]
    assert all(np.isfinite(values).all() for values in (total, scores(model, examples), *gradients))
    if len(examples) > 1:
        # A softmax ignores the one bias that is the same for all of its entries.
        assert sum(not np.any(gradient) for gradient in gradients) <= int(name == "dmfp")


def test_position_reaches_the_loss_and_never_a_score():
    model = random_model("caen")
    examples = [example(position=position) for position in (-1, 0, 5, 10**6)]
    assert len({scores(model, [row])[0] for row in examples}) == 1
    assert len({float(loss(model, [row])) for row in examples}) == 4
