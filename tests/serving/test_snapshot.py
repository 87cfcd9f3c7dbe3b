"""What the snapshot holds, what it gives away, and what is left out of recommendations."""

import re
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from clicktide.models.serving import retrieval
from clicktide.models.serving.export import read_arrays
from clicktide.models.serving.session import SessionModel
from clicktide.models.weights import restore_model
from clicktide.pipeline.live import require_live
from tests.serving.calls import in_snapshot, rank_live, recent_inputs, recommend_live, text
from tests.serving.shop import BOUNDARY, HISTORY, NOON, UNAVAILABLE, config_in

pytestmark = pytest.mark.xdist_group("serving")


@pytest.fixture(scope="module")
def histories(clicks):
    """Whole histories that the snapshot has room for."""
    found = {user: in_snapshot(events) for user, events in clicks.items()}
    return {user: events for user, events in found.items() if 3 < len(events) <= HISTORY}


def offered(dmfp, user, **changes):
    return set(recommend_live(dmfp, [user], 1000, **changes)[0][0]) - {""}


def test_recent_events_that_the_snapshot_has_count_once(caen, dmfp, histories):
    users, new = list(histories), [("i5", BOUNDARY + 1)]
    overlapping = recent_inputs([events[-3:] + new for events in histories.values()])
    exact = recent_inputs([new] * len(users))
    scores = rank_live(caen, users, **exact)
    np.testing.assert_allclose(rank_live(caen, users, **overlapping), scores, atol=1e-6)
    assert np.abs(scores - rank_live(caen, users)).max() > 1e-3
    found, expected = (recommend_live(dmfp, users, **sent)[1] for sent in (overlapping, exact))
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_unavailable_items_are_not_offered(dmfp, config):
    learned = read_arrays(Path(require_live(config, "dmfp").path), "weights")["item_ids"]
    assert {item.decode() for item in learned if item} - offered(dmfp, "") == set(UNAVAILABLE)


def test_excluded_items_are_not_offered_and_others_take_their_place(dmfp):
    [best], _ = recommend_live(dmfp, ["u1"], 8)
    excluded = text([[best[0], "", "unknown", best[2], best[0]]])
    assert recommend_live(dmfp, ["u1"], 6, exclude_item_ids=excluded)[0] == [[best[1], *best[3:]]]


def test_seen_items_are_not_offered_by_config(dmfp, config, histories):
    user, events = next(iter(histories.items()))
    everything, seen = offered(dmfp, ""), {item for item, _ in events}
    assert offered(dmfp, user) == everything - seen != everything
    fresh = min(everything - seen)
    assert fresh not in offered(dmfp, user, **recent_inputs([[(fresh, NOON - 1)]]))

    live = require_live(config, "dmfp")
    blueprint = live.card.blueprint
    settings = blueprint.dmfp.model_copy(update={"exclude_seen": False})
    weights, tables = (read_arrays(Path(live.path), part) for part in ("weights", "tables"))
    outputs = retrieval.recommend(
        restore_model(blueprint.model_copy(update={"dmfp": settings}), weights, np.array([], int)),
        {name: tf.Variable(values) for name, values in tables.items()},
        {
            "user_id": tf.constant([user]),
            "timestamp": tf.constant([NOON], tf.int64),
            "k": tf.constant([len(everything)]),
        },
    )
    assert {item.decode() for item in outputs["item_ids"].numpy()[0]} == everything


@pytest.mark.parametrize("name", ["caen", "dmfp"])
def test_a_refresh_without_histories_keeps_the_weights_and_holds_no_events(config, private, name):
    full, bare = require_live(config, name), require_live(config_in(private), name)
    assert bare.number > full.number
    assert bare.card.weights_id == full.card.weights_id
    assert (full.card.histories, bare.card.histories) == (True, False)
    for version in (full, bare):
        tables = read_arrays(Path(version.path), "tables")
        sizes = [rows.size for key, rows in tables.items() if key.startswith("event-")]
        assert {bool(size) for size in sizes} == {version is full}
        assert tables["user-event_count"].any() == (version is full)


@pytest.mark.parametrize("ties", [False, True], ids=["distinct seconds", "events of one second"])
@pytest.mark.parametrize("name", ["caen", "dmfp"])
def test_a_caller_who_sends_the_whole_history_gets_the_same_scores(
    request, private, histories, name, ties
):
    def scores(model, **sent):
        if name == "caen":
            return rank_live(model, users, **sent)
        return recommend_live(model, users, **sent)[1]

    tied = {user: len({t for _, t in events}) < len(events) for user, events in histories.items()}
    users = [user for user in histories if tied[user] == ties]
    assert users
    expected = scores(request.getfixturevalue(name))
    with SessionModel(require_live(config_in(private), name).path) as bare:
        assert np.abs(scores(bare) - expected).max() > 1e-3
        sent = recent_inputs([histories[user] for user in users])
        np.testing.assert_allclose(scores(bare, **sent), expected, atol=1e-5)


def test_no_signature_returns_a_history(caen, dmfp):
    def outputs(model):
        named = model.signatures.items()
        return {name: set(found.outputs) for name, found in named if not name.startswith("__")}

    ranked, listed = {"scores", "snapshot_time"}, {"item_ids", "scores", "snapshot_time"}
    of_price = {"states", "price", "state_start", "discount", "price_change", "attention"}
    assert outputs(caen) == {
        "rank": ranked,
        "rank_live": ranked,
        "serving_default": {"scores"},
        "explain": {"scores", *of_price},
    }
    assert outputs(dmfp) == {
        "recommend": listed,
        "recommend_live": listed,
        "serving_default": {"scores"},
        "explain": {"scores", "rank", "top", "catalogue"},
    }


@pytest.mark.parametrize("name", ["caen", "dmfp"])
def test_no_raw_user_id_is_in_an_export(config, clicks, name):
    export = Path(require_live(config, name).path)
    arrays = [*read_arrays(export, "weights").values(), *read_arrays(export, "tables").values()]
    texts = {t.decode() for a in arrays if np.asarray(a).dtype == object for t in np.ravel(a)}
    assert not texts & clicks.keys()
    assert ("i1" in texts) == (name == "dmfp")
    # Four bytes of a float or a hash can spell an id by chance, but not many of them.
    content = b"".join(path.read_bytes() for path in export.rglob("*") if path.is_file())
    assert len({found.decode() for found in re.findall(rb"u\d{3}", content)} & clicks.keys()) < 10
