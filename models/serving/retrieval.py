"""The retriever's signatures."""

import tensorflow as tf

from clicktide.models.dmfp.retriever import Retriever
from clicktide.models.inputs.history import Users
from clicktide.models.inputs.keys import find, to_keys
from clicktide.models.inputs.parsing import Tensors
from clicktide.models.serving.tables import Tables, look_up_users
from clicktide.schemas.signatures import MAX_K, NO_ITEM_SCORE

TOP = 10


def recommend(model: Retriever, tables: Tables, request: Tensors) -> Tensors:
    """`recommend`, and `recommend_live` when the request has its inputs."""
    k = request["k"]
    message = f"k must be from 0 to {MAX_K}"
    with tf.control_dependencies(
        [tf.raw_ops.Assert(condition=tf.reduce_all((k >= 0) & (k <= MAX_K)), data=[message])]
    ):
        width = tf.maximum(tf.reduce_max(k), 0)

    users = look_up_users(model.blueprint, tables, request)
    scores = tf.matmul(model(users)[0], tables["catalogue-vectors"], transpose_b=True)
    if model.blueprint.dmfp.counters:
        repeat = model.repeat(users)
        columns = find(tables["catalogue-keys"], repeat.items)
        scores = repeat.add_to(scores + tables["catalogue-boosts"], columns)
    scores = _bar(model, scores, users, tables["catalogue-keys"], request.get("exclude_item_ids"))
    best, rows = tf.math.top_k(scores, tf.minimum(width, tf.shape(scores)[1]))
    missing = [[0, 0], [0, width - tf.shape(best)[1]]]
    best, rows = tf.pad(best, missing, constant_values=NO_ITEM_SCORE), tf.pad(rows, missing)
    real = (best > NO_ITEM_SCORE) & (tf.range(width) < tf.expand_dims(k, 1))
    return {
        "item_ids": tf.gather(tables["catalogue-ids"], tf.where(real, rows, 0)),
        "scores": tf.where(real, best, NO_ITEM_SCORE),
        "snapshot_time": tf.fill(tf.shape(k), tables["time"]),
    }


def score(model: Retriever, examples: tf.Tensor) -> Tensors:
    batch = model.parse(examples, shared=False)
    rows, places = tf.unique(model.item.rows(batch.targets))
    scores = model.scores(batch, model(batch.users)[0], rows)
    return {"scores": tf.gather(scores, places[:, None], batch_dims=1)[:, 0]}


def explain(model: Retriever, examples: tf.Tensor) -> Tensors:
    """Each example's score, and its item's rank among all that the model was trained on.

    The rank is 0 for an item that could not be recommended. Ties count against the item.
    """
    batch = model.parse(examples, shared=False)
    preferences, _ = model(batch.users)
    targets = model.item.rows(batch.targets)
    scores = model.scores(batch, preferences)
    all_scores = _bar(model, scores, batch.users, model.item.keys, None)
    target = tf.gather(all_scores, targets[:, None], batch_dims=1)
    rank = tf.reduce_sum(tf.cast(all_scores >= target, tf.int32), 1)
    catalogue = model.item.table.shape[0] - 1
    return {
        "scores": tf.gather(scores, targets[:, None], batch_dims=1)[:, 0],
        "rank": tf.where(target[:, 0] > NO_ITEM_SCORE, rank, 0),
        "top": tf.math.top_k(all_scores, min(TOP, catalogue)).indices,
        "catalogue": tf.fill(tf.shape(rank), catalogue),
    }


def _bar(
    model: Retriever,
    scores: tf.Tensor,
    users: Users,
    keys: tf.Variable,
    excluded_ids: tf.Tensor | None,
) -> tf.Tensor:
    """Put NO_ITEM_SCORE in [users, items] wherever the item may not be offered."""
    # Row 0 stands for unknown items, so it is always barred, and unknown ids bar nothing else.
    everyone = tf.range(tf.size(users.keys))
    owners, barred = [everyone], [tf.zeros_like(users.keys)]
    if model.blueprint.dmfp.exclude_seen:
        owners.append(users.owners)
        barred.append(users.items)
    if excluded_ids is not None:
        owners.append(tf.reshape(tf.broadcast_to(everyone[:, None], tf.shape(excluded_ids)), [-1]))
        barred.append(tf.reshape(to_keys(excluded_ids), [-1]))
    places = tf.stack([tf.concat(owners, 0), find(keys, tf.concat(barred, 0))], 1)
    return tf.tensor_scatter_nd_update(scores, places, tf.fill(tf.shape(places)[:1], NO_ITEM_SCORE))
