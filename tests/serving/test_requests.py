"""Scores depend on their own request alone, and odd requests get finite scores or an error."""

import numpy as np
import pytest
import tensorflow as tf

from clicktide.schemas.signatures import MAX_K, NO_ITEM_SCORE
from tests.serving.calls import (
    ITEMS,
    rank_live,
    ranker_inputs,
    recent_inputs,
    recommend_live,
    retriever_inputs,
    text,
)
from tests.serving.shop import BOUNDARY, NOON

pytestmark = pytest.mark.xdist_group("serving")
USERS = ["u1", "u2", "", "stranger", "u1"]
EVENTS = [[("i5", NOON - 9)], [], [("i6", NOON - 5), ("i7", NOON - 4)], [("new", NOON - 1)], []]
TIMES = [0, -1, 1, 10**9, NOON * 1000, 2**33, 2**63 - 1, -(2**63)]


def same(first, second):
    np.testing.assert_allclose(first, second, atol=1e-5)


def are_rates(scores):
    return bool(((scores >= 0) & (scores <= 1)).all())


def test_a_score_depends_on_no_other_candidate_or_request(caen):
    random = np.random.default_rng(0)
    items = random.choice([*ITEMS, "", "unknown"], (len(USERS), 7)).astype(object)
    prices = np.where(random.random(items.shape) < 0.5, -1, random.uniform(5, 50, items.shape))
    times = NOON + 100 * np.arange(len(USERS))
    together = rank_live(
        caen, USERS, items, prices=prices, timestamp=times, **recent_inputs(EVENTS)
    )
    for (row, place), score in np.ndenumerate(together):
        own = {"prices": [[prices[row, place]]], "timestamp": [times[row]]}
        own |= recent_inputs([EVENTS[row]])
        same(rank_live(caen, [USERS[row]], [items[row, place]], **own), score)
    assert together.std() > 0.01


def test_a_recommendation_depends_on_no_other_request(dmfp):
    excluded = text([["i1"], [""], ["i2"], ["unknown"], ["i9"]])
    ids, scores = recommend_live(dmfp, USERS, exclude_item_ids=excluded, **recent_inputs(EVENTS))
    for row, user in enumerate(USERS):
        own = {"exclude_item_ids": excluded[[row]], **recent_inputs([EVENTS[row]])}
        alone, their_scores = recommend_live(dmfp, [user], **own)
        assert alone == [ids[row]]
        same(their_scores[0], scores[row])


def test_the_plain_signatures_are_the_live_ones_with_nothing_live(caen, dmfp):
    plain = caen.predict("rank", ranker_inputs(USERS))
    same(plain["scores"], rank_live(caen, USERS))
    assert plain["snapshot_time"].tolist() == [BOUNDARY] * len(USERS)
    plain = dmfp.predict("recommend", retriever_inputs(USERS))
    same(plain["scores"], recommend_live(dmfp, USERS)[1])
    assert plain["snapshot_time"].tolist() == [BOUNDARY] * len(USERS)


def test_padding_does_not_count_whatever_it_holds(caen, dmfp):
    short, long = recent_inputs(EVENTS, 5), recent_inputs(EVENTS, 50, ("i8", NOON - 2))
    same(rank_live(caen, USERS, **short), rank_live(caen, USERS, **long))
    same(recommend_live(dmfp, USERS, **short)[1], recommend_live(dmfp, USERS, **long)[1])


def test_events_a_second_apart_keep_their_order(caen):
    events = [("i5", NOON - 3), ("i6", NOON - 2), ("i7", NOON - 1)]
    swapped = [("i7", NOON - 3), ("i6", NOON - 2), ("i5", NOON - 1)]
    scores = rank_live(caen, ["u1"] * 3, **recent_inputs([events, events[::-1], swapped]))
    same(scores[0], scores[1])
    assert np.abs(scores[0] - scores[2]).max() > 1e-5


def test_events_from_the_time_of_the_request_on_do_not_count(caen):
    late = [("i5", NOON), ("i6", NOON + 1)]
    same(*rank_live(caen, ["u1"] * 2, **recent_inputs([late, []])))


def test_unknown_and_empty_ids_get_scores(caen, dmfp):
    ids = ["", "0", "007", "7", "\N{SNOWMAN}", "x" * 10_000, b"\xff\x00"]
    scores = rank_live(caen, ids, ids)
    assert are_rates(scores)
    same(scores, scores[0, 0])
    found, scores = recommend_live(dmfp, ids)
    assert all(map(all, found))
    assert np.isfinite(scores).all()


@pytest.mark.parametrize("signature", ["rank", "rank_live"])
@pytest.mark.parametrize("shape", [(0, 3), (2, 0), (0, 0)])
def test_no_requests_or_no_candidates_give_an_empty_answer(caen, signature, shape):
    outputs = caen.predict(signature, ranker_inputs(USERS[: shape[0]], ITEMS[: shape[1]]))
    assert outputs["scores"].shape == shape
    assert outputs["snapshot_time"].shape == shape[:1]


@pytest.mark.parametrize("signature", ["recommend", "recommend_live"])
def test_no_requests_give_no_recommendations(dmfp, signature):
    assert dmfp.predict(signature, retriever_inputs([]))["item_ids"].shape == (0, 0)


@pytest.mark.parametrize("signature", ["serving_default", "explain"])
@pytest.mark.parametrize("name", ["caen", "dmfp"])
def test_examples_may_be_none_but_not_malformed(request, name, signature):
    model = request.getfixturevalue(name)
    assert model.predict(signature, {"examples": text([])})["scores"].shape == (0,)
    with pytest.raises(tf.errors.InvalidArgumentError, match="is required but could not be found"):
        model.predict(signature, {"examples": text([b""])})


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 0, -5, 3e38])
def test_a_price_that_is_none_means_unchanged(caen, value):
    sent = np.full((2, len(ITEMS)), value)
    unchanged = rank_live(caen, USERS[:2])
    same(rank_live(caen, USERS[:2], prices=sent), unchanged)
    if value != 0:
        same(rank_live(caen, USERS[:2], promotion=sent), unchanged)


@pytest.mark.parametrize("name", ["prices", "promotion", "distance"])
def test_extreme_numbers_give_rates(caen, name):
    values = [1e-45, 1e-38, 1e-20, 1e17, 3e38, -3e38, np.inf, np.nan]
    for item in ("i10", "unknown"):
        assert are_rates(rank_live(caen, ["u1"], [item] * len(values), **{name: [values]}))


@pytest.mark.parametrize("time", TIMES)
def test_any_timestamp_gives_finite_scores(caen, dmfp, time):
    sent = recent_inputs([[("i5", other)] for other in TIMES])
    sent["timestamp"], users = np.full(len(TIMES), time), ["u1"] * len(TIMES)
    assert are_rates(rank_live(caen, users, **sent))
    found, scores = recommend_live(dmfp, users, **sent)
    assert all(map(all, found))
    assert np.isfinite(scores).all()


@pytest.mark.parametrize(("length", "counted"), [(-1, 0), (3, 2), (2**31 - 1, 2)])
def test_a_wrong_recent_length_is_cut_to_what_was_sent(caen, length, counted):
    wrong = recent_inputs([EVENTS[2]]) | {"recent_length": [length]}
    right = recent_inputs([EVENTS[2][:counted]])
    same(rank_live(caen, ["u1"], **wrong), rank_live(caen, ["u1"], **right))


@pytest.mark.parametrize(
    ("name", "value", "axis"),
    [
        ("timestamp", [NOON], "B"),
        ("device", text(["app"] * 3), "B"),
        ("prices", np.ones((2, 1)), "N"),
        ("distance", np.ones((1, len(ITEMS))), "B"),
        ("recent_timestamps", np.ones((2, 4), int), "L"),
        ("recent_length", [0], "B"),
    ],
)
def test_shapes_that_do_not_match_are_named(caen, name, value, axis):
    with pytest.raises(tf.errors.InvalidArgumentError, match=f"{name} and .* same size {axis}"):
        rank_live(caen, USERS[:2], **{name: value})


def test_the_retriever_names_shapes_that_do_not_match(dmfp):
    with pytest.raises(tf.errors.InvalidArgumentError, match="exclude_item_ids and user_id"):
        recommend_live(dmfp, USERS[:2], exclude_item_ids=text([["i1"]]))


def test_each_request_gets_its_own_k_and_then_padding(dmfp):
    assert recommend_live(dmfp, ["u1"], 0)[0] == [[]]
    found, scores = recommend_live(dmfp, [""] * 3, [0, 3, MAX_K])
    counts = [sum(map(bool, row)) for row in found]
    assert counts[:2] == [0, 3]
    assert 150 < counts[2] == len(set(found[2]) - {""}) < 260
    for row, row_scores, count in zip(found, scores, counts, strict=True):
        assert all(row[:count])
        assert (np.diff(row_scores[:count]) <= 0).all()
        assert (row_scores[count:] == np.float32(NO_ITEM_SCORE)).all()


@pytest.mark.parametrize("k", [-1, MAX_K + 1, 2**31 - 1])
def test_k_outside_its_limits_is_refused(dmfp, k):
    with pytest.raises(tf.errors.InvalidArgumentError, match=f"k must be from 0 to {MAX_K}"):
        recommend_live(dmfp, ["u1"], k)
