"""Every encoder in its frame: padding, empty histories, gradients, training and serving."""

import datetime
from typing import get_args

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from clicktide.models.feeding import Period
from clicktide.models.serving import ranking, retrieval
from clicktide.models.serving.export import export, read_arrays
from clicktide.models.serving.session import SessionModel
from clicktide.models.serving.tables import encode_snapshot
from clicktide.models.training import Trainer
from clicktide.models.weights import restore_model
from clicktide.schemas import models as schema
from clicktide.schemas.base import DAY
from clicktide.schemas.errors import InputError
from clicktide.schemas.stored import Card, Snapshot
from tests.models import synthetic
from tests.models.equations import assert_close
from tests.models.synthetic import (
    MIDNIGHT,
    NOW,
    example,
    keys,
    mixed_batch,
    random_model,
    row_of,
    serialized,
    write_examples,
)
from tests.serving.linked_ops import LINKED

CHOICES = [
    *(("caen", "user_encoder", name) for name in get_args(schema.UserEncoder)),
    *(("caen", "item_encoder", name) for name in get_args(schema.ItemEncoder)),
    *(("dmfp", "encoder", name) for name in get_args(schema.RetrieverEncoder)),
]


def chosen(name, room=3, **settings):
    features = {"history": room, "states": room, "item_users": room}
    return random_model(name, features, history=room, heads=2, **settings)


def scores(model, examples):
    explain = ranking.score if model.name == "caen" else retrieval.explain
    return explain(model, serialized(examples))["scores"].numpy()


def loss_and_gradients(model, examples):
    with tf.GradientTape() as tape:
        total = model.batch_loss(model.prepare(serialized(examples)), True)
    return total, tape.gradient(total, model.trainable_weights)


@pytest.mark.parametrize(("name", "key", "encoder"), CHOICES)
def test_padding_changes_no_score_and_gradients_are_finite(name, key, encoder):
    settings = {key: encoder} | ({"training": {"l2": 0.1}} if name == "dmfp" else {})
    tight, roomy = (chosen(name, room, **settings) for room in (3, 5))
    # No unknown id is read here, so the unknown rows show if padding reads them.
    full = example(history=[(item, NOW - (3 - n) * DAY) for n, item in enumerate("abc")])
    full |= {"state_user_ids": ["ann", "7", "0", "bo"], "item_user_ids": ["ann", "7", "bo"]}
    full["item_user_timestamps"] = full["item_user_timestamps"][1:]
    examples = [full, example("bo", "b", [("c", NOW - 1)], price=3.0), example("idle", "c")]
    for embedding in roomy.embeddings().values():
        embedding.table[0].assign(tf.fill(embedding.table.shape[1:], np.nan))
    assert_close(scores(roomy, examples[::-1])[::-1], scores(tight, examples), 1e-4)

    named = {id(weight) for weight in tight.named_variables().values()}
    assert named == {id(weight) for weight in tight.weights}
    for batch in (mixed_batch(), [example("", "d")]):
        total, gradients = loss_and_gradients(tight, batch)
        assert all(np.isfinite(tf.convert_to_tensor(g)).all() for g in (total, *gradients))
    tables = [embedding.table for embedding in tight.embeddings().values()]
    for weight, gradient in zip(tight.trainable_weights, gradients, strict=True):
        assert isinstance(gradient, tf.IndexedSlices) or all(weight is not t for t in tables)


def test_an_item_encoder_refuses_examples_without_what_it_reads():
    with pytest.raises(InputError, match=r"dib needs features\.item_users"):
        random_model("caen", item_encoder="dib")


def test_a_retriever_that_knows_users_is_trained_and_restored_less_a_deleted_one(tmp_path):
    model, examples = chosen("dmfp", encoder="caser"), mixed_batch()
    before = model.user.table.numpy()
    Trainer(model, 8, seed=0).fit_warm(Period([write_examples(examples, tmp_path / "a.gz")], 8))
    moved = (model.user.table.numpy() != before).any(axis=1)
    assert moved[row_of(model.user, "ann")] > moved[row_of(model.user, "idle")]

    weights = {name: weight.numpy() for name, weight in model.named_variables().items()}
    restored = restore_model(model.blueprint, weights, keys(["idle"]).numpy())
    assert row_of(restored.user, "idle") == 0
    assert_close(scores(restored, examples), scores(model, examples))


HISTORIES = {"": [], "ann": [("a", MIDNIGHT - 9 * DAY), ("c", MIDNIGHT - DAY)], "bo": []}
ITEMS = ["a", "b", "c", "d"]
TRENDING = synthetic.trending({"b": [0.5, 0.2, 0.1, 0.01], "stranger": [0.3] * 4})


def exported(model, folder):
    users = [example(user, history=history) for user, history in HISTORIES.items()]
    snapshot = Snapshot(
        time=MIDNIGHT,
        users=write_examples(users, folder / "users.gz"),
        items=write_examples([example(item=item) for item in ["", *ITEMS]], folder / "items.gz"),
        trending=write_examples([TRENDING], folder / "trending.gz"),
    )
    day = datetime.date(2023, 11, 13)
    card = Card(
        blueprint=model.blueprint, weights_id="", trained_through=day, evaluated_through=day
    )
    export(model, encode_snapshot(model, snapshot, histories=True), card, folder / "1")
    assert read_arrays(folder / "1", "weights").keys() == model.named_variables().keys()

    graph = SavedModel.FromString((folder / "1/saved_model.pb").read_bytes()).meta_graphs[0]
    nodes = (node for function in graph.graph_def.library.function for node in function.node_def)
    assert {node.op for node in nodes} <= LINKED
    return SessionModel(folder / "1")


@pytest.mark.parametrize(
    ("user_encoder", "item_encoder"), [("dien", "tien"), ("atrank", "caen_nf"), ("shan", "dib")]
)
def test_rank_live_agrees_with_examples(tmp_path, user_encoder, item_encoder):
    model = chosen("caen", user_encoder=user_encoder, item_encoder=item_encoder)
    recent, prices = {"ann": [("b", NOW - 60)], "bo": []}, [-1.0, 3.0, 5.0, 2.0]
    examples = [
        example(user, item, HISTORIES[user], recent[user], price=price)
        for user in recent
        for item, price in zip(ITEMS, prices, strict=True)
    ]
    request = {
        "user_id": list(recent),
        "timestamp": [NOW] * 2,
        "item_ids": [ITEMS] * 2,
        "prices": [prices] * 2,
        "device": ["phone"] * 2,
        "recent_item_ids": [["b"], [""]],
        "recent_timestamps": [[NOW - 60], [0]],
        "recent_length": [1, 0],
    }
    with exported(model, tmp_path) as served:
        live = served.predict("rank_live", request)["scores"].ravel()
        stored = served.predict("serving_default", {"examples": serialized(examples).numpy()})
    assert len(set(live)) == len(examples)
    assert_close(live, stored["scores"])


@pytest.mark.parametrize("encoder", ["atrank_t", "caser"])
def test_recommend_agrees_with_examples(tmp_path, encoder):
    request = {"user_id": list(HISTORIES), "timestamp": [NOW] * 3, "k": [4] * 3}
    with exported(chosen("dmfp", encoder=encoder), tmp_path) as served:
        best = served.predict("recommend", request)
        examples = [
            example(user, item.decode(), HISTORIES[user], **TRENDING)
            for user, items in zip(HISTORIES, best["item_ids"], strict=True)
            for item in items
        ]
        stored = served.predict("serving_default", {"examples": serialized(examples).numpy()})
    assert_close(best["scores"].ravel(), stored["scores"])
