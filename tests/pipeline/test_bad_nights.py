"""Broken logs change nothing that is served, and leave no trace in the nights after them."""

import numpy as np
import pandas as pd
import pytest

from clicktide.pipeline import api
from tests.pipeline.shop import FIRST_NIGHT, SHOP, edit, examples, invoke, until

pytestmark = pytest.mark.xdist_group("pipeline-gates")

BAD = FIRST_NIGHT + 1


def shuffle_labels(rows):
    return rows.assign(clicked=np.random.default_rng(0).permutation(rows.clicked))


FAULTS = {
    "shuffled labels": (shuffle_labels, "AUC fell"),
    "all-zero labels": (lambda rows: rows.assign(clicked=rows.clicked * 0), "click"),
    "prices x 100": (lambda rows: rows.assign(price=rows.price * 100), "price"),
    "90% missing": (lambda rows: rows.sample(frac=0.1, random_state=0), "expected"),
    "new item ids": (lambda rows: rows.assign(item_id="SKU-" + rows.item_id), "item"),
}


@pytest.fixture(scope="module")
def without_the_day(trained_ranker, tmp_path_factory):
    site = trained_ranker.copy(tmp_path_factory.mktemp("without"))
    site.impressions(BAD).unlink()
    return examples(site.run(BAD + 1)), site.arrays("tables")


@pytest.mark.parametrize("fault", FAULTS)
def test_a_bad_night_is_refused_and_the_next_is_as_if_its_rows_never_were(
    fault, ranker, without_the_day
):
    (damage, cause), served = FAULTS[fault], ranker.served()
    edit(ranker.impressions(BAD), damage)
    code, result = invoke(ranker, "run", "--until", until(BAD))
    assert (code, ranker.served()) == (3, served)
    assert cause in result["summary"]
    assert not result["models"]["caen"]["pushed"]
    assert cause in " ".join(result["models"]["caen"]["reasons"])
    assert list(api.status(ranker.config).quarantine) == [SHOP.date(BAD)]
    # A scheduler's retry must not turn the refusal into a success.
    assert ranker.run(BAD).exit_code == 3
    assert api.refresh(ranker.config, until=until(BAD)).exit_code == 3
    assert ranker.served() == served

    healthy = ranker.run(BAD + 1)
    assert (healthy.exit_code, healthy.models["caen"].pushed) == (0, True)
    expected_examples, expected_tables = without_the_day
    assert examples(healthy) == expected_examples
    tables = ranker.arrays("tables")
    assert tables.keys() == expected_tables.keys()
    for name, table in tables.items():
        np.testing.assert_allclose(table, expected_tables[name], atol=1e-4, err_msg=name)


def test_only_the_bad_day_of_a_longer_evaluation_is_held_until_it_is_repaired(ranker):
    ranker.configure(split={"eval": "3d"})
    sound, served = pd.read_parquet(ranker.impressions(BAD + 1)), ranker.served()
    edit(ranker.impressions(BAD + 1), shuffle_labels)
    result = ranker.run(BAD + 2)
    assert (result.exit_code, ranker.served()) == (3, served)
    assert f"{SHOP.date(BAD + 1)} looks broken" in result.summary
    assert list(api.status(ranker.config).quarantine) == [SHOP.date(BAD + 1)]

    sound.to_parquet(ranker.impressions(BAD + 1))
    assert ranker.run(BAD + 2).models["caen"].pushed
    assert api.status(ranker.config).quarantine == {}


def test_random_labels_give_chance_and_are_not_pushed(fresh):
    for day in range(SHOP.days):
        edit(fresh.impressions(day), shuffle_labels)
    result = fresh.configure(split={"eval": "5d"}).run(SHOP.days - 1)
    assert 0.48 < result.models["caen"].metrics["auc"] < 0.52
    assert (result.exit_code, fresh.served()) == (3, {})
    assert "CAEN was refused: AUC" in result.summary


def test_a_refused_candidate_leaves_the_live_weights_a_snapshot_until_an_override(ranker):
    before, weights, scores = ranker.live().card, ranker.arrays("weights"), ranker.scores()
    result = ranker.configure(model_gate={"min_auc": 0.99}).run(BAD)
    model = result.models["caen"]
    assert (result.exit_code, model.pushed, model.path) == (3, False, ranker.live().path)
    assert ranker.live().card.snapshot_time == before.snapshot_time + 86_400
    np.testing.assert_equal(ranker.arrays("weights"), weights)
    assert ranker.scores() != scores

    result = ranker.run(BAD, override="The floor is a typo")
    assert (result.exit_code, result.models["caen"].override) == (0, "The floor is a typo")
    assert ranker.live().card.weights_id == result.run_id
    assert "The floor is a typo" in api.status(ranker.config).models["caen"].why
    assert "The floor is a typo" in api.report(ranker.config).read_text()
    repeat = ranker.run(BAD)
    assert (repeat.exit_code, repeat.models["caen"].path) == (0, None)
