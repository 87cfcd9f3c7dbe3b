"""The ranker's signatures."""

import tensorflow as tf

from clicktide.models.caen.ranker import Ranker
from clicktide.models.inputs.candidates import candidates_from, parse_ranker_batch
from clicktide.models.inputs.keys import to_keys
from clicktide.models.inputs.parsing import Tensors, hashed
from clicktide.models.inputs.states import STATE_TRAITS
from clicktide.models.serving.tables import Tables, look_up_items, look_up_users
from clicktide.schemas.features import Column


def rank(model: Ranker, tables: Tables, request: Tensors) -> Tensors:
    """`rank`, and `rank_live` when the request has its inputs."""
    features = model.blueprint.features
    shape = tf.shape(request["item_ids"])
    users = look_up_users(model.blueprint, tables, request)
    row_users = tf.range(tf.size(request["item_ids"])) // tf.maximum(shape[1], 1)

    def by_row(values: tf.Tensor) -> tf.Tensor:
        return tf.gather(values, row_users) if values.shape.rank == 1 else tf.reshape(values, [-1])

    sent = {f"column/{name}": name for name in features.own("request", "candidate")}
    if "prices" in request:
        sent |= {"price": "prices"} | {f"attribute/{n}": n for n in features.other_attributes}
    live = hashed(
        {field: _filled(request[name], features.columns.get(name)) for field, name in sent.items()}
    )
    live = {field: by_row(values) for field, values in live.items()}

    facts, encoded, by_state = look_up_items(tables, to_keys(by_row(request["item_ids"])))
    now = by_row(request["timestamp"])
    candidates = candidates_from(model.blueprint, users, row_users, facts, now, live)
    by_user = model.encode_users(users)
    scores = model.score(users.keys, row_users, by_user, shape, candidates, encoded, by_state)
    return {
        "scores": tf.reshape(model.probabilities(scores.logits), shape),
        "snapshot_time": tf.fill(shape[:1], tables["time"]),
    }


def _filled(values: tf.Tensor, column: Column | None) -> tf.Tensor:
    """A missing value gets the `fill` that reading gave it in the logs."""
    if column is None or column.fill is None:
        return values
    missing = values == "" if values.dtype == tf.string else tf.math.is_nan(values)
    return tf.where(missing, column.fill, values)


def score(model: Ranker, examples: tf.Tensor) -> Tensors:
    batch = parse_ranker_batch(model.blueprint, examples, shared=False)
    return {"scores": model.probabilities(model(batch).logits)}


def explain(model: Ranker, examples: tf.Tensor) -> Tensors:
    """Each example's score, and what the model made of its item's price.

    It is for the pipeline's own examples, in which one id at one time has one context.
    """
    batch = parse_ranker_batch(model.blueprint, examples, shared=True)
    scores, candidates = model(batch), batch.candidates
    traits = dict(zip(STATE_TRAITS, tf.unstack(candidates.state.traits, axis=1), strict=False))
    rows, slots = tf.size(examples), model.blueprint.features.states + 1
    attention = tf.zeros([rows, slots])
    if scores.attention is not None:
        # Stored states come first, by row; each live one follows its row's stored states.
        owners, counts = scores.attention.rows, candidates.state_count
        stored = tf.range(tf.size(owners)) - tf.gather(tf.cumsum(counts, exclusive=True), owners)
        places = tf.stack([owners, tf.minimum(stored, tf.gather(counts, owners))], 1)
        attention = tf.scatter_nd(
            places, tf.reduce_mean(scores.attention.weights, 1), [rows, slots]
        )
    return {
        "scores": model.probabilities(scores.logits),
        "states": candidates.state_count + tf.cast(candidates.opens, tf.int32),
        "price": candidates.state.price,
        "state_start": candidates.state.start,
        "discount": traits["discount"],
        "price_change": tf.math.expm1(traits["change"]),
        "attention": attention,
    }
