"""The comparison encoders against their equations."""

from typing import get_args

import numpy as np
import pytest
import tensorflow as tf

from clicktide.models.encoders import names
from clicktide.models.encoders.base import History, LearnedQuery, Sizes
from clicktide.schemas import models as schema
from tests.models import encoder_equations
from tests.models.encoder_equations import Case
from tests.models.equations import assert_close
from tests.models.synthetic import normal, randomized

SIZES = Sizes(event=5, width=4, heads=2, steps=6, short=3, hops=2, filters=2)
LENGTHS = np.int32([5, 0, 1, 2])
OWNERS = np.repeat(np.arange(4, dtype=np.int32), LENGTHS)
PLACES = np.int32([2, 0, 4, 2, 1, 3, 0, 1])
AGES = np.float32([5000, 33, 4, 1, 0.2, 3.9, 2, 0])
USERS = normal(4, 4)
MATCHES = {
    "svdpp": lambda interest, target: [interest @ target],
    "youtubenet": lambda interest, target: interest,
    "pnn": lambda interest, target: [*interest, *interest * target, interest @ target],
}


def history_of(vectors):
    return History(*map(tf.constant, (vectors, PLACES, AGES, OWNERS, LENGTHS, USERS)))


def case(vectors, owner, target=None):
    own = owner == OWNERS
    return Case(np.float64(vectors)[PLACES[own]], AGES[own], USERS[owner], target)


def test_every_name_in_the_config_has_a_class():
    assert {*get_args(schema.UserEncoder)} == {*names.HISTORY_ENCODERS, "ub_grua", "none"}
    assert {*get_args(schema.VisitorEncoder)} == {*names.VISITOR_ENCODERS}
    assert {*get_args(schema.ItemEncoder)} == {
        *names.STATE_ENCODERS,
        *names.VISITOR_ENCODERS,
        "none",
    }


@pytest.mark.parametrize("name", names.HISTORY_ENCODERS)
def test_history_encoder(name):
    layer = randomized(names.HISTORY_ENCODERS[name](SIZES))
    vectors, targets = normal(5, 5), normal(4, 2, 5)
    encoded = layer.encode(history_of(vectors))
    found = tf.concat(layer(targets.reshape(8, 5), encoded, tf.constant([4, 2])), 1)

    equation = getattr(encoder_equations, name)
    match = MATCHES.get(name, lambda interest, target: [*interest, *interest * target])
    expected = [
        match(equation(layer, case(vectors, n, target)), target)
        for n in range(4)
        for target in targets[n]
    ]
    assert_close(found, expected, 1e-4)
    assert found.shape[1] == layer.width


def test_a_learned_query_stands_in_for_the_candidate():
    layer, vectors = randomized(LearnedQuery(SIZES, names.ATRank(SIZES))), normal(5, 5)
    query = np.float64(layer.query)[0]
    expected = [encoder_equations.atrank(layer.inner, case(vectors, n, query)) for n in range(4)]
    assert_close(layer.summarize(history_of(vectors)), expected, 1e-4)


def test_a_long_history_is_cut_to_its_last_events():
    history = history_of(normal(5, 5))
    assert_close(history.padded(2)[1], np.float32([[1, 0, 3.9, 2], [0.2, 0, 0, 0]]))
    assert_close(history.latest(2)[1], np.float32([[1, 0.2], [0, 0], [0, 3.9], [2, 0]]))


@pytest.mark.parametrize("name", names.VISITOR_ENCODERS)
def test_visitor_encoder(name):
    layer, vectors = randomized(names.VISITOR_ENCODERS[name](4, 2)), normal(5, 4)
    found = tf.concat(layer(USERS, layer.encode(*history_of(vectors).padded(6))), 1)
    equation = getattr(encoder_equations, name)
    assert_close(found, [equation(layer, case(vectors, n)) for n in range(4)], 1e-4)
    assert found.shape[1] == layer.width
