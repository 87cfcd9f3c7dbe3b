"""Logs, configs and code that change from one night to the next."""

import pandas as pd
import pytest
import tensorflow as tf
from tfx.orchestration.local.local_dag_runner import LocalDagRunner

from clicktide.pipeline import api, stamps
from clicktide.pipeline.stages.scoring import RankerScoring
from tests.pipeline.shop import FIRST_NIGHT, SHOP, Site, edit, examples, until
from tests.test_versions import MockBucket

pytestmark = pytest.mark.xdist_group("pipeline-changes")

SECOND = FIRST_NIGHT + 1


def compared_with_live(result):
    return any(check.name == "AUC against live" for check in result.models["caen"].checks)


def test_an_incomplete_day_is_not_used(ranker):
    noon = SHOP.midnight(SECOND) + 12 * 3600
    result = api.run(ranker.config, until=noon)
    assert result.summary.endswith(f"The newest day is {SHOP.date(FIRST_NIGHT)}.")
    assert ranker.live().card.snapshot_time == SHOP.midnight(SECOND)


def test_a_late_event_rebuilds_its_day_and_the_later_ones(ranker):
    weights = ranker.live().card.weights_id
    edit(
        ranker.impressions(FIRST_NIGHT),
        lambda rows: pd.concat([rows, rows[-1:].assign(user_id="latecomer", clicked=1)]),
    )
    result = ranker.run(FIRST_NIGHT)
    assert result.models["caen"].days_built == [SHOP.date(FIRST_NIGHT)]
    [rows] = examples(result).values()
    assert sum(b"latecomer" in row for row in rows) == 1
    assert len(list(ranker.output.glob(f"examples/caen/{SHOP.date(FIRST_NIGHT)}-*"))) == 1
    assert ranker.scores("latecomer") != ranker.scores("never-seen")
    # There was no new day to learn, so a rollback would skip this version.
    assert ranker.live().card.weights_id == weights


def test_a_changed_history_length_starts_cold_once(ranker):
    ranker.configure(features={"history": 3}, caen={"history": 3}, split={"train": "3d"})
    # A refresh keeps to the live model's own config.
    assert api.refresh(ranker.config, until=until(SECOND)).exit_code == 0
    assert ranker.arrays("tables")["user-event_count"].max() == 10

    result = ranker.run(SECOND)
    start = "Cold start: the architecture changed (features.history, caen.history)."
    assert (result.exit_code, result.models["caen"].start) == (0, start)
    assert compared_with_live(result)
    builds = ranker.output.glob(f"examples/caen/{SHOP.date(SECOND)}-*/*.gz")
    assert sorted(map(longest_history, builds)) == [3, 10]
    assert ranker.arrays("tables")["user-event_count"].max() == 3

    result = ranker.run(SECOND + 1)
    assert result.models["caen"].pushed
    assert result.models["caen"].start.startswith("Warm")
    days = {path.name[:10] for path in ranker.output.glob("examples/caen/*")}
    assert days == {str(SHOP.date(day)) for day in range(SECOND - 2, SECOND + 2)}
    assert [path.name for path in ranker.output.glob("artifacts/*")] == [result.run_id]


def longest_history(path):
    records = tf.data.TFRecordDataset(str(path), "GZIP").as_numpy_iterator()
    features = (tf.train.Example.FromString(record).features.feature for record in records)
    return max(len(row["history_timestamps"].int64_list.value) for row in features)


def test_a_live_models_columns_may_change_type_or_go(fresh):
    numeric = {"scope": "item", "type": "numeric"}
    edit(fresh.folder / "items.parquet", lambda rows: rows.assign(size=rows.index % 3, stars=4))
    fresh.configure(features={"columns": {"size": numeric, "stars": numeric}})
    assert fresh.run(2).exit_code == 0
    served = fresh.served()

    fresh.configure(features={"columns": None})
    fresh.configure(features={"columns": {"size": numeric | {"type": "categorical"}}})
    # DMFP has no version yet, which must not keep CAEN from being looked at.
    result = api.refresh(fresh.configure(models=["caen", "dmfp"]).config, until=until(3))
    assert (result.exit_code, fresh.served()) == (3, served)
    assert "would lack size, stars" in result.summary
    assert "No DMFP is live, so it has nothing to refresh." in result.notes

    result = fresh.configure(models=["caen"]).run(3)
    assert result.models["caen"].pushed
    assert compared_with_live(result)
    assert any("size, stars missing" in note for note in result.notes)


def test_an_upgrade_runs_again_and_a_live_model_that_it_breaks_can_be_replaced(ranker, monkeypatch):
    def lacks_a_feature(*_):
        raise tf.errors.InvalidArgumentError(None, None, "Feature: gone is required")

    monkeypatch.setattr(stamps, "_code_digest", lambda: "another")
    monkeypatch.setattr(RankerScoring, "score_live", lacks_a_feature)
    result = ranker.run(FIRST_NIGHT)
    assert (result.exit_code, result.models["caen"].pushed) == (3, False)
    assert "cannot score today's examples" in result.summary
    assert ranker.run(FIRST_NIGHT, override="Upgraded").models["caen"].pushed


def test_logs_without_impressions_and_one_training_day_at_one_instant(tmp_path):
    site = Site.create(tmp_path, split={"train": "1d"})
    clicks = pd.concat(pd.read_parquet(site.impressions(day)) for day in range(4))
    clicks = clicks[clicks.clicked == 1][["user_id", "item_id", "timestamp"]]
    clicks.assign(timestamp=clicks.timestamp // 86_400 * 86_400).to_parquet(
        tmp_path / "buy.parquet"
    )
    result = site.configure(data={"impressions": None, "interactions": "buy.parquet"}).run(3)
    assert result.exit_code in (0, 3), result.summary
    assert result.sampled_negatives
    assert result.models["dmfp"].pushed
    for model in result.models.values():
        assert model.curve[-1].examples >= model.train_examples > 0
        assert model.metrics["auc"] > 0.4


def test_a_bucket_serves_as_the_live_model_of_the_next_night(fresh, monkeypatch):
    monkeypatch.setattr(MockBucket, "objects", {})
    monkeypatch.setattr(MockBucket, "states", [])
    fresh.configure(serving={"path": "mockbucket://shop/models"})
    assert fresh.run(2).exit_code == 0
    scores, result = fresh.scores(), fresh.run(3)
    assert result.models["caen"].start.startswith("Warm")
    assert f"{result.models['caen'].path}/saved_model.pb" in MockBucket.objects
    assert fresh.scores() != scores
    assert api.rollback(fresh.config).exit_code == 0
    assert (fresh.scores(), fresh.served()) == (scores, {})


def test_another_orchestrator_can_run_the_pipeline_object(ranker):
    with api.open_pipeline(ranker.config, until=until(SECOND)) as pipeline:
        LocalDagRunner().run(pipeline)
    status = api.status(ranker.config)
    assert status.last_summary == "CAEN was pushed."
    assert status.models["caen"].trained_through == SHOP.date(FIRST_NIGHT)
