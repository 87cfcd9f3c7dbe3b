"""Serving agrees with training, and reacts to a price as the synthetic shop's users do."""

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

from clicktide.features.calendar import to_day
from clicktide.features.days import build_days
from clicktide.features.indexing import build_index
from clicktide.features.reading import read_logs
from clicktide.models.feeding import read_records
from clicktide.pipeline.stages.reading import usable_events
from clicktide.schemas.base import DAY
from tests.serving.calls import in_snapshot, rank_live, recent_inputs, recommend_live, text
from tests.serving.shop import BOUNDARY, SHOP

pytestmark = pytest.mark.xdist_group("serving")
KEY = ["user_id", "item_id", "timestamp"]


@pytest.fixture(scope="module")
def held_out(config, tmp_path_factory):
    """For each model, the examples of the day after the snapshot, as training would get them."""
    folder, stop = tmp_path_factory.mktemp("held-out"), BOUNDARY + DAY
    events = usable_events(config, read_logs(config, folder / "logs"), stop)
    index = build_index(events, config.features, range(BOUNDARY, stop), folder / "index")

    def examples(model):
        [day] = build_days(index, model, [to_day(SHOP.date(SHOP.days - 1))], folder / model)
        records = next(iter(read_records(day.files).batch(day.rows)))
        types = dict(zip(KEY, (tf.string, tf.string, tf.int64), strict=True))
        keys = tf.io.parse_example(
            records, {name: tf.io.FixedLenFeature([], dtype) for name, dtype in types.items()}
        )
        rows = pd.DataFrame({name: values.numpy() for name, values in keys.items()})
        rows[KEY[:2]] = rows[KEY[:2]].map(bytes.decode)
        return rows.assign(example=records.numpy()).drop_duplicates(KEY, keep=False)

    return {model: examples(model) for model in ("caen", "dmfp")}


def since_snapshot(rows, clicks):
    return recent_inputs(
        [
            [(item, time) for item, time in clicks.get(user, []) if BOUNDARY <= time < now]
            for user, now in zip(rows.user_id, rows.timestamp, strict=True)
        ]
    )


def test_rank_live_matches_the_examples_of_the_next_day(
    caen, held_out, trained, impressions, clicks
):
    prices = pd.read_parquet(trained / "prices.parquet").sort_values("timestamp")
    rows = pd.merge_asof(
        held_out["caen"].merge(impressions, on=KEY).sort_values("timestamp"),
        prices[["item_id", "timestamp", "promotion"]],
        on="timestamp",
        by="item_id",
    )
    recent = since_snapshot(rows, clicks)
    served = rank_live(
        caen,
        rows.user_id,
        rows[["item_id"]],
        timestamp=rows.timestamp,
        prices=rows[["price"]],
        promotion=rows[["promotion"]].astype(float),
        device=text(rows.device.fillna("")),
        battery=rows.battery.astype(float),
        badge=text(rows[["badge"]].fillna("plain")),
        distance=rows[["distance"]],
        **recent,
    )
    trained_on = caen.predict("serving_default", {"examples": text(rows.example)})["scores"]
    np.testing.assert_allclose(served[:, 0], trained_on, atol=1e-4)

    stored = prices[prices.timestamp < BOUNDARY].groupby("item_id").last()
    before = impressions[impressions.timestamp < BOUNDARY]
    kinds = {
        "changed price": (rows.price / rows.item_id.map(stored.price) - 1).abs() > 0.02,
        "recent events": recent["recent_length"] > 0,
        "cold user": ~rows.user_id.isin(before.user_id),
        "cold item": ~rows.item_id.isin(stored.index),
        "anonymous": rows.user_id == "",
        "missing columns": rows.device.isna() & rows.distance.isna(),
    }
    assert [name for name, found in kinds.items() if found.sum() < 20] == []
    assert len(rows) > 0.99 * (len(impressions) - len(before))
    assert served.std() > 0.01


def test_recommend_live_matches_the_examples_of_the_next_day(dmfp, held_out, clicks):
    rows = held_out["dmfp"]
    recent = since_snapshot(rows, clicks)
    items, scores = recommend_live(dmfp, rows.user_id, 300, timestamp=rows.timestamp, **recent)
    offered = np.array(items) == rows[["item_id"]].to_numpy()
    trained_on = dmfp.predict("serving_default", {"examples": text(rows.example)})["scores"]
    assert (offered.any(1) & (recent["recent_length"] > 0)).sum() > 100
    np.testing.assert_allclose(scores[offered], trained_on[offered.any(1)], atol=1e-4)


def test_a_missing_value_gets_its_fill_as_in_training(caen):
    def scores(badge):
        return rank_live(caen, ["u1"], ["i1"], badge=text([[badge]]))

    assert scores("") == scores("plain") != scores("top")


def test_a_cut_raises_scores_and_more_for_sensitive_users(caen, trained, clicks):
    users = pd.read_parquet(trained / "truth/users.parquet")
    users = users[[bool(in_snapshot(clicks.get(user, []))) for user in users.user_id]]
    prices = pd.read_parquet(trained / "prices.parquet").sort_values("timestamp")
    last = prices[prices.timestamp < BOUNDARY].groupby("item_id").last()
    items = last[last.price == last.list_price].head(40)
    cut = np.tile(0.7 * items.price, (len(users), 1))

    before = rank_live(caen, users.user_id, items.index)
    after = rank_live(caen, users.user_id, items.index, prices=cut)
    gain = np.log(after / (1 - after)) - np.log(before / (1 - before))
    sensitive = (users.price_sensitivity == SHOP.sensitive_price_effect).to_numpy()
    assert (gain > 0).mean() > 0.9
    assert gain[sensitive].mean() > 1.15 * gain[~sensitive].mean() > 0
