import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

from clicktide.features.simulator import Shop, simulate
from clicktide.models.feeding import read_records
from clicktide.pipeline.evaluation import jackknife
from clicktide.pipeline.experiments.comparing import compare, paired_difference
from clicktide.pipeline.experiments.tuning import tune
from clicktide.pipeline.experiments.variants import parse_variant
from clicktide.pipeline.experiments.workbench import open_workbench
from clicktide.schemas.config import Config, load_config
from clicktide.schemas.errors import InputError

QUICK = "history=3,mlp=[16],training.max_epochs=1"
BARE = Config(data={"impressions": "x"}, output="o", caen={"width": 16})


@pytest.fixture
def shop(tmp_path):
    return simulate(
        Shop(users=200, items=60, days=5, impressions_per_day=1500), tmp_path / "a?%20b"
    )


def examples_of(period):
    for record in read_records(period.files).as_numpy_iterator():
        features = tf.train.Example.FromString(record).features.feature
        yield {
            name: list(getattr(value, value.WhichOneof("kind")).value)
            for name, value in features.items()
        }


def test_a_variant_changes_only_what_it_names():
    variant = parse_variant(BARE, "caen", "din,mlp=[8,4]")
    assert (variant.caen.user_encoder, variant.caen.mlp, variant.caen.width) == ("din", (8, 4), 16)
    assert parse_variant(BARE, "caen", "default") == BARE
    assert parse_variant(BARE, "caen", "features.states=3").features.states == 3
    assert parse_variant(BARE, "caen", "tien").features.item_users == 30
    paper = parse_variant(BARE, "caen", "preset=paper").caen
    assert (paper.counters, paper.width) == (False, 16)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("none", "user_encoder=none or item_encoder=none"),
        ("bert", "an encoder, or key=value"),
        ("depth=3", "caen.depth: unknown key"),
        ("mlp=[8", "is no variant"),
    ],
)
def test_a_bad_variant_is_explained(text, message):
    with pytest.raises(InputError, match=message):
        parse_variant(BARE, "caen", text)


def test_seeds_that_disagree_widen_the_interval():
    groups = np.arange(1, jackknife.GROUPS + 1)
    users = np.append(0, np.random.default_rng(0).normal(0, 1e-4, jackknife.GROUPS))
    theirs = np.full((3, len(users)), 0.7)
    steady = paired_difference(theirs + 0.01 + users, theirs, groups)
    shaky = paired_difference(theirs + np.array([[0.0], [0.01], [0.02]]) + users, theirs, groups)
    assert steady.value == pytest.approx(0.01) == shaky.value
    assert shaky.interval[0] < 0 < steady.interval[0]


def test_compare_finds_that_a_model_which_cannot_learn_is_worse(shop):
    frozen = f"{QUICK},training.learning_rate=1.0e-9,training.embedding_learning_rate=1.0e-9"
    table = compare(shop, [QUICK, frozen], seeds=1)
    last_day = pd.read_parquet(max((shop.parent / "impressions").iterdir()))
    assert table.rows == len(last_day)
    learned, other = table.entries
    difference = other.differences["auc"]
    assert difference.value == pytest.approx(other.metrics["auc"] - learned.metrics["auc"])
    assert difference.interval[1] < 0
    assert frozen in table.render()
    assert not (shop.parent / "output").exists()


def test_tuning_resumes_and_never_sees_the_evaluation_day(shop):
    config = parse_variant(load_config(shop), "dmfp", "training.max_epochs=1")
    first, resumed = tune(config, model="dmfp", trials=1), tune(config, model="dmfp", trials=2)
    assert (first.trials, resumed.trials) == (1, 2)
    assert resumed.best >= resumed.configured == first.best
    assert (config.output / "tuning.sqlite").exists()
    with open_workbench(config, "dmfp", "time", for_tuning=True) as bench:
        seen = max(row["timestamp"] for row in examples_of(bench.dataset(config.features).test))
    last_day = pd.read_parquet(max((shop.parent / "impressions").iterdir()))
    assert last_day.timestamp.min() - 86_400 < seen[0] < last_day.timestamp.min()


def test_leave_one_out_follows_the_order_of_tied_events(tmp_path):
    events = [("ann", item, 1_700_000_000, place) for place, item in enumerate("dbeac")]
    events += [("bob", "a", 1_700_000_000, 0), ("bob", "f", 1_700_000_001, 0)]
    table = pd.DataFrame(events[::-1], columns=["user_id", "item_id", "timestamp", "sequence"])
    table.to_parquet(tmp_path / "events.parquet")
    config = Config(data={"interactions": str(tmp_path / "events.parquet")}, output=tmp_path / "o")

    def cases(period):
        return sorted(
            (b"".join(row["history_item_ids"] + row["recent_item_ids"]), row["item_id"][0])
            for row in examples_of(period)
        )

    with open_workbench(config, "dmfp", "leave-one-out") as bench:
        dataset = bench.dataset(config.features)
        assert cases(dataset.train) == [(b"a", b"f"), (b"d", b"b"), (b"db", b"e")]
        assert cases(dataset.validation) == [(b"dbe", b"a")]
        assert cases(dataset.test) == [(b"dbea", b"c")]
        assert sorted(pd.read_parquet(dataset.id_counts).id) == list("abcdef")
