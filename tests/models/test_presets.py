"""What the config fills in by itself."""

import pytest
from pydantic import ValidationError

from clicktide.schemas.config import Config
from clicktide.schemas.models import Ranker, RankerTraining, Retriever


def config(**sections):
    return Config(data={"impressions": {"path": "log.csv"}}, output="out", **sections)


@pytest.mark.parametrize("training", [{"batch_size": 64}, RankerTraining(batch_size=64)])
def test_keys_that_are_set_win_over_the_preset(training):
    ranker = Ranker(preset="paper", width=16, training=training)
    assert (ranker.width, ranker.mlp, ranker.counters) == (16, (1024, 512, 128), False)
    assert (ranker.training.batch_size, ranker.training.optimizer) == (64, "adam")


def test_presets_survive_being_stored():
    given = config(caen={"preset": "paper", "counters": True}, dmfp={"preset": "paper"})
    assert (given.dmfp.training.optimizer, given.dmfp.training.loss) == ("sgd", "one_negative")
    assert Config.model_validate_json(given.model_dump_json()) == given


@pytest.mark.parametrize(
    "settings",
    [{"preset": "book"}, {"preset": "paper", "training": 3}, {"encoder": "atrank", "width": 12}],
)
def test_bad_settings_are_refused(settings):
    with pytest.raises(ValidationError):
        Retriever(**settings)


@pytest.mark.parametrize(
    ("encoder", "features", "kept"),
    [
        ("caen", {}, 0),
        ("tien", {}, 30),
        ("dib", {"features": {"history": 9}}, 30),
        ("dib", {"features": {"item_users": 7}}, 7),
    ],
)
def test_an_items_last_users_are_kept_only_when_they_are_read(encoder, features, kept):
    assert config(caen={"item_encoder": encoder}, **features).features.item_users == kept
