"""Sparse updates, warm starts and calibration, on synthetic examples."""

import random

import numpy as np
import pytest

from clicktide.models.feeding import Period
from clicktide.models.serving import ranking, retrieval
from clicktide.models.training import Trainer
from clicktide.models.weights import restore_model
from tests.features import shop
from tests.models.equations import assert_close
from tests.models.synthetic import (
    blueprint,
    example,
    fresh_model,
    keys,
    mixed_batch,
    random_model,
    row_of,
    serialized,
    write_examples,
)


def arrays(variables):
    return {name: variable.numpy() for name, variable in variables.items()}


def period(examples, path):
    return Period([write_examples(examples, path)], len(examples))


@pytest.fixture(scope="module", params=["caen", "dmfp"])
def trained(request, tmp_path_factory):
    """A trainer after a step on a mixed batch and one on a single row, and the weights between."""
    folder = tmp_path_factory.mktemp("trained")
    training = {"negatives": 1, "l2": 0.1} if request.param == "dmfp" else {}
    trainer = Trainer(fresh_model(blueprint(request.param, training=training)), 8, seed=0)
    trainer.fit_warm(period(mixed_batch(), folder / "mixed.gz"))
    between = arrays(trainer.model.named_variables() | trainer.state)
    trainer.fit_warm(period([example("bo", "b", [("c", 1_600_000_000)])] * 8, folder / "one.gz"))
    return trainer, between


def test_a_step_changes_only_the_embedding_rows_that_it_read(trained):
    trainer, before = trained
    model = trainer.model
    read = {"item": ["b", "c"], "user": ["bo", "007"], "category": ["x", "y"]}
    after = arrays(model.named_variables() | trainer.state)
    for name, embedding in model.embeddings().items():
        rows = {row_of(embedding, value) for value in read.get(name, ["phone"])}
        for part in (f"{name}-table", f"{name}-table:accumulator"):
            changed = set(np.flatnonzero((before[part] != after[part]).any(axis=1))) - {0}
            assert changed >= rows or part.endswith("accumulator")
            # The retriever also reads the one negative that it drew.
            assert len(changed - rows) <= (model.name == "dmfp")


def test_after_a_warm_start_an_id_keeps_its_vector_and_optimizer_state(trained):
    old, _ = trained
    weights, optimizer = arrays(old.model.named_variables()), arrays(old.state)
    model = fresh_model(old.model.blueprint, seed=1, item=["e", "f", "g", "h", "c", "b", "a"])
    fresh = model.item.table.numpy()
    new = Trainer(model, 8, seed=0)
    new.resume(weights, optimizer)

    kept, added = ["a", "b", "c", "unknown"], [row_of(model.item, item) for item in "efgh"]
    rows, old_rows = ([row_of(m.item, item) for item in kept] for m in (model, old.model))
    assert rows != old_rows
    found = arrays(model.named_variables() | new.state)
    for name, values in (weights | optimizer).items():
        if name.startswith("item-table"):
            assert np.array_equal(found[name][rows], values[old_rows])
        elif name not in ("item-keys", "item_ids"):
            assert np.array_equal(found[name], values), name
    assert np.array_equal(found["item-table"][added], fresh[added])
    assert (found["item-table:accumulator"][added] == new.settings.embedding_damping).all()
    assert (found["item-table:accumulator"][rows[1]] > new.settings.embedding_damping).any()
    assert np.array_equal(model.item.keys.numpy()[rows[:3]], keys(kept[:3]))


def test_every_weight_is_named_and_restored_less_the_deleted_users():
    model, examples = random_model("caen"), serialized(mixed_batch())
    named = model.named_variables()
    assert {id(weight) for weight in model.weights} == {id(weight) for weight in named.values()}
    restored = restore_model(model.blueprint, arrays(named), keys(["idle"]).numpy())
    assert row_of(restored.user, "idle") == 0 < row_of(model.user, "idle")
    assert_close(*(ranking.score(m, examples)["scores"] for m in (restored, model)))


def test_scores_stay_calibrated_with_sampled_negatives_and_position_bias(tmp_path):
    rng, rates, examples = random.Random(0), {"a": 0.05, "c": 0.25}, []
    for number in range(8000):
        item, position = rng.choice("ac"), rng.randrange(2)
        clicked = int(rng.random() < rates[item] * (1.5, 0.5)[position])
        examples.append(example("", item, clicked=clicked, position=position, number=number))
    training = {"negative_rate": 0.25, "learning_rate": 0.005}
    model = fresh_model(blueprint("caen", item_encoder="none", history=1, training=training))
    kept = model.prepare(serialized(examples[:2000]))[1]["clicked"].numpy()
    clicks = sum(row["clicked"] for row in examples[:2000])
    assert kept.sum() == clicks
    assert (1 - kept).sum() / (2000 - clicks) == pytest.approx(0.25, abs=0.04)

    Trainer(model, 16_000, seed=0).fit_cold(period(examples, tmp_path / "rows.gz"), None)
    scores = ranking.score(model, serialized([example("", item) for item in rates]))["scores"]
    assert scores.numpy() == pytest.approx(list(rates.values()), rel=0.2)


def test_which_negatives_are_kept_does_not_depend_on_how_an_example_is_encoded():
    """An example is a map, and two builds write its entries in different orders."""
    model = fresh_model(blueprint("caen", training={"negative_rate": 0.25}))
    rows = [example(f"u{n}", position=n) for n in range(100)]
    head = serialized([{"price": row.pop("price")} for row in rows])
    first, second = (
        model.prepare(examples)[1]["position"]
        for examples in (head + serialized(rows), serialized(rows) + head)
    )
    assert np.array_equal(first, second)


ITEMS = [f"i{n}" for n in range(10, 60)]


def recall_at_10(folder, rows):
    """Today's, of a retriever trained on yesterday. Chance is 0.2."""
    earlier, latest = shop.Shop(folder, {"interactions": rows}).build("dmfp")
    training = {"learning_rate": 0.02, "embedding_learning_rate": 0.2, "warm_passes": 3}
    plan = blueprint("dmfp", {"columns": {}}, width=16, training=training)
    model = fresh_model(plan, item=ITEMS)
    Trainer(model, earlier.rows, seed=0).fit_warm(Period(earlier.files, earlier.rows))
    ranks = retrieval.explain(model, serialized(shop.read_examples(latest.files)))["rank"].numpy()
    return np.mean((ranks > 0) & (ranks <= 10))


@pytest.mark.parametrize(("gap", "lowest", "highest"), [(0, 0.15, 0.25), (1, 0.35, 1)])
def test_recall_is_at_chance_when_random_items_come_at_one_instant(tmp_path, gap, lowest, highest):
    """The same rows a second apart do give their order away, so a leak would show."""
    rng, rows = random.Random(0), []
    for user in range(500):
        start = shop.NOON - (user >= 100) * shop.DAY
        rows.append(shop.event(f"u{user}", rng.choice(ITEMS), start - 5 * shop.DAY))
        for place, item in enumerate(sorted(rng.sample(ITEMS, 10))):
            rows.append(shop.event(f"u{user}", item, start + gap * place))
    assert lowest < recall_at_10(tmp_path, rows) < highest


def test_a_log_without_users_teaches_the_retriever_what_is_popular(tmp_path):
    # The ten most popular items have 65% of the rows.
    items = random.Random(0).choices(ITEMS, [1 / rank for rank in range(1, 51)], k=3000)
    rows = [
        {"item_id": item, "timestamp": shop.NOON - (number >= 500) * shop.DAY}
        for number, item in enumerate(items)
    ]
    assert recall_at_10(tmp_path, rows) > 0.55


def test_a_counter_that_never_varied_in_training_moves_no_score(tmp_path):
    examples = [example("", item, clicked=n % 2) for n, item in enumerate("cd" * 50)]
    model = fresh_model(blueprint("caen"))
    Trainer(model, 100, seed=0).fit_cold(period(examples, tmp_path / "rows.gz"), None)
    counters = [[value] * len(examples[0]["item_counters"]) for value in (1.0, 500.0)]
    later = serialized([example("", "c", item_counters=values) for values in counters])
    assert_close(*ranking.score(model, later)["scores"])
