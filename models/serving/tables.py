"""The snapshot as arrays, sorted by key. What depends on an item alone is computed here, once."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from clicktide.models.base import Arrays, Model
from clicktide.models.caen.ranker import Ranker
from clicktide.models.dmfp.counters import parse_trending
from clicktide.models.feeding import read_records
from clicktide.models.inputs.history import Events, Users, users_at
from clicktide.models.inputs.keys import find, to_keys
from clicktide.models.inputs.lists import spans
from clicktide.models.inputs.parsing import Tensors, hashed, own_columns, parse
from clicktide.models.inputs.states import ItemFacts, State, items_from
from clicktide.schemas.examples import Field, item_fields, user_fields
from clicktide.schemas.stored import Blueprint, Snapshot

BATCH_ROWS = 8192
Tables = Mapping[str, tf.Variable]


def encode_snapshot(model: Model, snapshot: Snapshot, histories: bool) -> Arrays:
    """Names start with what a row is: `item-`, `state-`, `user-`, `event-` or `catalogue-`."""
    features = model.blueprint.features
    ids = {"item_id": Field("string"), "snapshot_time": Field("int64")}

    def encode_items(examples: tf.Tensor) -> Tensors:
        parsed = hashed(parse(examples, ids | item_fields(features)))
        if not isinstance(model, Ranker):
            return {"item-keys": parsed["item_id"], "item-available": parsed["available"]}
        items = items_from(features, parsed["item_id"], parsed["snapshot_time"], parsed)
        by_item, by_state = model.encode_items(items)
        facts = items.facts._asdict()
        return {
            **_prefixed("item-last-", facts.pop("last")._asdict()),
            **_prefixed("item-column-", facts.pop("columns")),
            **_prefixed("item-", facts),
            **_prefixed("item-encoded-", by_item),
            **_prefixed("state-", by_state),
        }

    tables = _by_key(
        "item", _encode_all(snapshot.items, encode_items), "first_state", "state_count"
    )
    item_keys = tf.constant(tables["item-keys"])

    def encode_users(examples: tf.Tensor) -> Tensors:
        parsed = hashed(parse(examples, {"user_id": Field("string")} | user_fields(features)))
        kept = None if histories else 0
        return {
            "user-keys": parsed["user_id"],
            "user-event_count": parsed["history_item_ids/lengths"] * int(histories),
            **_prefixed("user-column-", own_columns(parsed)),
            "event-items": find(item_keys, parsed["history_item_ids"][:kept]),
            "event-times": parsed["history_timestamps"][:kept],
        }

    tables |= _by_key(
        "user", _encode_all(snapshot.users, encode_users), "first_event", "event_count"
    )
    if not isinstance(model, Ranker):
        available = tables.pop("item-available")[find(item_keys, model.item.keys.value())]
        rows = np.flatnonzero(available)
        tables["catalogue-keys"] = model.item.keys.numpy()[rows]
        tables["catalogue-ids"] = model.item_ids.numpy()[rows]
        tables["catalogue-vectors"] = model.vectors(rows).numpy()
        if model.blueprint.dmfp.counters:
            [record] = read_records([snapshot.trending]).batch(1)
            trend = model.trend(parse_trending(record))
            columns = find(tables["catalogue-keys"], trend.items)
            tables["catalogue-boosts"] = trend.add_to(tf.zeros([1, len(rows)]), columns).numpy()[0]
    return tables | {"time": np.array(snapshot.time, np.int64)}


def forget_users(tables: Arrays, keys: np.ndarray) -> Arrays:
    """The tables without these users' rows and events."""
    kept = ~np.isin(tables["user-keys"], keys)
    tables = tables | {
        name: rows[kept] for name, rows in tables.items() if name.startswith("user-")
    }
    counts = tables["user-event_count"]
    events = spans(tf.constant(tables["user-first_event"]), tf.constant(counts))[0].numpy()
    tables |= {name: rows[events] for name, rows in tables.items() if name.startswith("event-")}
    return tables | {"user-first_event": np.cumsum(counts, dtype=np.int32) - counts}


def look_up_items(tables: Tables, keys: tf.Tensor) -> tuple[ItemFacts, Tensors, Tensors]:
    """Facts and encodings for each key, and the encodings of all states."""
    rows = find(tables["item-keys"], keys)
    found = {
        name: tf.gather(table, rows)
        for name, table in _unprefixed("item-", tables).items()
        if name != "keys"
    }
    facts = ItemFacts(
        keys=keys,
        last=State(**_unprefixed("last-", found)),
        columns=_unprefixed("column-", found),
        **{name: column for name, column in found.items() if "-" not in name},
    )
    return facts, _unprefixed("encoded-", found), _unprefixed("state-", tables)


def look_up_users(blueprint: Blueprint, tables: Tables, request: Tensors) -> Users:
    keys = to_keys(request["user_id"])
    rows = find(tables["user-keys"], keys)
    item_keys = tables["item-keys"].value()

    def events(owners: tf.Tensor, items: tf.Tensor, slots: tf.Tensor, times: tf.Tensor) -> Events:
        known = "item-categories" in tables
        return Events(
            owners, items, tf.gather(tables["item-categories"], slots) if known else items, times
        )

    places, owners = spans(
        *(tf.gather(tables[f"user-{n}"], rows) for n in ("first_event", "event_count"))
    )
    slots = tf.gather(tables["event-items"], places)
    stored = events(
        owners, tf.gather(item_keys, slots), slots, tf.gather(tables["event-times"], places)
    )

    recent = None
    if "recent_length" in request:
        width = tf.shape(request["recent_item_ids"])[1]
        sent = tf.where(tf.range(width) < tf.expand_dims(request["recent_length"], 1))
        items = to_keys(tf.gather_nd(request["recent_item_ids"], sent))
        times = tf.gather_nd(request["recent_timestamps"], sent)
        recent = events(tf.cast(sent[:, 0], tf.int32), items, find(item_keys, items), times)

    columns = {
        n: tf.gather(table, rows) for n, table in _unprefixed("user-column-", tables).items()
    }
    return users_at(blueprint, keys, columns, request["timestamp"], stored, recent)


def _prefixed(prefix: str, named: Mapping[str, Any]) -> dict[str, Any]:
    return {prefix + name: value for name, value in named.items()}


def _unprefixed(prefix: str, named: Mapping[str, Any]) -> dict[str, Any]:
    return {n.removeprefix(prefix): value for n, value in named.items() if n.startswith(prefix)}


def _encode_all(path: Path, encode: Callable[[tf.Tensor], Tensors]) -> Arrays:
    batches: Iterable[tf.Tensor] = read_records([path]).batch(BATCH_ROWS)
    parts = [{name: t.numpy() for name, t in encode(examples).items()} for examples in batches]
    return {name: np.concatenate([part.pop(name) for part in parts]) for name in list(parts[0])}


def _by_key(owner: str, tables: Arrays, first: str, count: str) -> Arrays:
    """Sort the owner's rows by key. Their flat lists stay where they are."""
    if (counts := tables.get(f"{owner}-{count}")) is not None:
        tables[f"{owner}-{first}"] = np.cumsum(counts, dtype=np.int32) - counts
    order = np.argsort(tables[f"{owner}-keys"], kind="stable")
    for name in _prefixed(f"{owner}-", _unprefixed(f"{owner}-", tables)):
        tables[name] = tables[name][order]
    return tables
