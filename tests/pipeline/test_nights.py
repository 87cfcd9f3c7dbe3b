"""Both models, from the first night to rollbacks and deletions."""

import contextlib
import json
import os
import sqlite3
import subprocess
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_model_analysis as tfma
from tfx.orchestration import metadata

from clicktide.models.inputs.keys import to_keys
from clicktide.pipeline import api
from clicktide.pipeline.queries.local import open_client
from clicktide.pipeline.stages import training
from clicktide.schemas.errors import InputError
from tests.pipeline.shop import FIRST_NIGHT, NO_TENSORFLOW, SHOP, Site, edit, until

pytestmark = pytest.mark.xdist_group("pipeline-both")

MODELS = ("caen", "dmfp")
LEAVER = "leaver-7f3a9"
AUDIT = """
import sys
def note(event, arguments):
    if event in ("socket.connect", "socket.bind", "socket.getaddrinfo", "urllib.Request"):
        with open("network.txt", "a") as file:
            print(event, arguments, file=file)
sys.addaudithook(note)
"""
LOOPBACK = {"0100007F", "00000000000000000000000001000000", "0000000000000000FFFF00000100007F"}


def addresses(process):
    """The local addresses of a process's internet sockets, those of native code included."""
    found = set()
    with contextlib.suppress(OSError):
        links = {str(path.readlink()) for path in Path(f"/proc/{process}/fd").iterdir()}
        for protocol in ("tcp", "tcp6", "udp", "udp6"):
            lines = Path(f"/proc/{process}/net/{protocol}").read_text().splitlines()[1:]
            rows = [line.split() for line in lines]
            found |= {row[1].split(":")[0] for row in rows if f"socket:[{row[9]}]" in links}
    return found


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    """The first night through the command line, watched from outside."""
    site = Site.create(tmp_path_factory.mktemp("first"))
    for path in [*site.folder.glob("impressions/*"), site.folder / "users.parquet"]:
        edit(path, lambda rows: rows.replace({"user_id": {"u1": LEAVER}}))
    home, seen = tmp_path_factory.mktemp("home"), set()
    with subprocess.Popen(
        site.command("run", "--json", "--until", until(FIRST_NIGHT), before=AUDIT),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        cwd=home,
        env=os.environ | {"HOME": str(home)},
    ) as process:
        while True:
            seen |= addresses(process.pid)
            with contextlib.suppress(subprocess.TimeoutExpired):
                output, terminal = process.communicate(timeout=0.1)
                break
    assert process.returncode == 0, terminal
    return SimpleNamespace(
        site=site, json=json.loads(output), terminal=terminal, home=home, addresses=seen
    )


@pytest.fixture(scope="module")
def second(first, tmp_path_factory):
    site = first.site.copy(tmp_path_factory.mktemp("second"))
    return SimpleNamespace(site=site, result=site.run(FIRST_NIGHT + 1))


def delete(site, user):
    (site.folder / "deletions.csv").write_text(f"user_id\n{user}\n")
    site.configure(data={"deletions": "deletions.csv"})


def knows(site, model, user):
    """Whether the live version has the user's history, or a trained row for the user."""
    [key] = to_keys(tf.constant([user])).numpy()
    parts = (site.arrays(part, model) for part in ("tables", "weights"))
    return any(key in part.get("user-keys", ()) for part in parts)


def test_a_first_run_pushes_models_that_answer(first):
    for name in MODELS:
        model = first.json["models"][name]
        assert (model["pushed"], model["reasons"]) == (True, [])
        assert model["path"] == first.site.live(name).path
        assert model["start"] == "Cold start: no version is live."
    scores = first.site.scores(LEAVER)
    assert all(0 < score < 1 for score in scores.values())
    assert len(set(scores.values())) == len(scores)
    with open_client(first.site.config) as client:
        found = client.retrieve(LEAVER, 5, timestamp=SHOP.midnight(FIRST_NIGHT + 1))
    assert len({row.item_id for row in found}) == 5


def test_the_json_holds_the_contract_and_the_terminal_only_progress(first):
    result = first.json
    assert Path(result["report"]).is_file()
    rows = result["rows"]["impressions"]
    assert rows["read"] == rows["used"] + rows["rejected"] > 20_000
    assert result["seconds"]["examples"] > 0
    caen, dmfp = (result["models"][name] for name in MODELS)
    assert caen["train_examples_per_second"] > 0
    assert {"examples", "gauc", "logloss", "calibration"} < set(caen["metrics"])
    assert caen["metrics"]["auc"] > 0.7
    assert dmfp["metrics"]["recall@10"] > dmfp["metrics"]["ndcg@10"] > 0.1
    *progress, summary = first.terminal.splitlines()
    assert all(line.endswith(" s") for line in progress)
    assert summary == result["summary"]
    assert "clicktide_last_run_exit_code 0.0" in (first.site.output / "metrics.prom").read_text()


def test_tfma_opens_both_evaluations(first):
    for model in first.json["models"].values():
        overall = tfma.load_eval_result(model["evaluation"]).get_metrics_for_slice()
        assert overall["auc"]["boundedValue"]["value"] == pytest.approx(model["metrics"]["auc"])


def test_metadata_leads_from_each_pushed_version_back_to_the_logs(first):
    connection = metadata.sqlite_metadata_connection_config(
        str(first.site.output / "metadata.sqlite")
    )
    with metadata.Metadata(connection) as opened:
        store = opened.store

        def sources(artifact):
            made = [e for e in store.get_events_by_artifact_ids([artifact]) if e.type == e.OUTPUT]
            events = store.get_events_by_execution_ids([event.execution_id for event in made])
            inputs = {event.artifact_id for event in events if event.type == event.INPUT}
            return inputs.union(*map(sources, inputs))

        kinds = {kind.id: kind.name for kind in store.get_artifact_types()}
        pushed = store.get_artifacts_by_type("PushedModel")
        paths = {a.custom_properties["pushed_destination"].string_value for a in pushed}
        assert paths == {model["path"] for model in first.json["models"].values()}
        for artifact in pushed:
            ancestors = store.get_artifacts_by_id(sources(artifact.id))
            assert {kinds[ancestor.type_id] for ancestor in ancestors} == {
                *("clicktide.Logs", "ExampleStatistics", "ExampleAnomalies", "Examples"),
                *("Model", "ModelEvaluation", "ModelBlessing"),
            }


def test_a_run_opens_no_socket_beyond_loopback_and_downloads_no_runner(first):
    assert first.addresses <= LOOPBACK
    noted = first.home / "network.txt"
    for line in noted.read_text().splitlines() if noted.exists() else ():
        assert any(host in line for host in ("'::1'", "'127.0.0.1'", "'localhost'")), line
    assert not (first.home / ".apache_beam").exists()


def test_a_rerun_with_nothing_new_loads_no_tensorflow_and_pushes_nothing(first, tmp_path):
    site = first.site.copy(tmp_path)
    served = site.served()
    done = site.call("run", "--json", "--until", until(FIRST_NIGHT), before=NO_TENSORFLOW)
    result = json.loads(done.stdout)
    assert (done.returncode, site.served()) == (0, served)
    assert [model["pushed"] for model in result["models"].values()] == [False, False]
    assert result["rows"] == first.json["rows"]
    assert result["seconds"]["examples"] == 0
    assert [Path(result["report"])] == list(site.output.glob("reports/*/report.html"))


def test_the_second_night_builds_only_the_new_day_and_starts_warm(first, second):
    assert second.result.exit_code == 0
    for name, model in second.result.models.items():
        assert model.pushed
        assert model.days_built == [SHOP.date(FIRST_NIGHT + 1)]
        assert model.start.startswith(f"Warm start from version {first.site.live(name).number}")
        assert model.train_examples == first.json["models"][name]["metrics"]["examples"]
        assert any("against live" in check.name for check in model.checks)
    before, after = (list(night.site.scores(LEAVER).values()) for night in (first, second))
    assert before != after
    assert np.corrcoef(before, after)[0, 1] > 0.8


def test_status_says_what_is_live_and_how_the_last_run_ended(first, second):
    status = api.status(second.site.config)
    assert status.models["caen"].path == second.result.models["caen"].path
    assert status.models["caen"].rollback_to == first.site.live().number
    assert (status.last_exit_code, status.last_summary) == (0, second.result.summary)
    assert status.report == second.result.report == str(api.report(second.site.config))
    assert "It passed the model gate." in status.render()


def test_after_a_rollback_the_next_gate_compares_with_the_earlier_model(first, second, tmp_path):
    site = second.site.copy(tmp_path)
    assert api.rollback(site.config, model="caen").exit_code == 0
    assert site.live().number > second.site.live().number
    assert site.scores() == first.site.scores() != second.site.scores()
    assert site.live("dmfp").number == second.site.live("dmfp").number
    # The same logs must not bring the rejected weights back.
    assert "Nothing is new" in site.run(FIRST_NIGHT + 1).summary

    # On the second night's rows, the live model scores as the first night's did.
    result = site.configure(models=["caen"]).run(FIRST_NIGHT + 1)
    live_auc = [
        tfma.load_eval_result(run.models["caen"].evaluation).get_metrics_for_slice()["live/auc"]
        for run in (result, second.result)
    ]
    assert live_auc[0] == live_auc[1]
    assert any("DMFP is still served" in note for note in result.notes)


def test_two_rollbacks_go_further_back_though_retention_keeps_two_versions(first, second, tmp_path):
    site = second.site.copy(tmp_path).configure(models=["caen"])
    assert site.run(FIRST_NIGHT + 2).models["caen"].pushed
    site.configure(retention={"versions": 2, "reports": 2})
    for earlier in (second, first):
        assert api.rollback(site.config).exit_code == 0
        assert site.scores() == earlier.site.scores()
    with pytest.raises(InputError, match="no earlier weights"):
        api.rollback(site.config)
    assert len(list(site.output.glob("serving/caen/*"))) == 2
    assert len(list(site.output.glob("reports/*/"))) == 2
    assert len(list(site.output.glob("state/optimizers/caen-*"))) == 2


def test_a_run_forgets_a_deleted_user(first, tmp_path):
    site = first.site.copy(tmp_path)
    assert site.files_holding(LEAVER)
    assert all(knows(site, name, LEAVER) for name in MODELS)
    with next(site.output.glob("reports/*/run.log")).open("a") as log:
        log.write(f"KeyError: {LEAVER}")
    delete(site, LEAVER)
    assert site.run(FIRST_NIGHT + 1).exit_code == 0
    assert site.files_holding(LEAVER) == []
    assert not any(knows(site, name, LEAVER) for name in MODELS)
    assert site.scores(LEAVER) == site.scores("never-seen") != site.scores("u2")


def test_a_rollback_forgets_a_deleted_user(first, second, tmp_path):
    site = second.site.copy(tmp_path)
    delete(site, LEAVER)
    assert api.rollback(site.config).exit_code == 0
    assert site.files_holding(LEAVER) == []
    assert not any(knows(site, name, LEAVER) for name in MODELS)
    assert site.scores(LEAVER) == site.scores("never-seen")
    assert site.scores("u2") == pytest.approx(first.site.scores("u2"))


def test_a_refresh_forgets_a_deleted_user_and_others_keep_their_optimizer_rows(
    first, tmp_path, monkeypatch
):
    site = first.site.copy(tmp_path)
    [path] = site.output.glob("state/optimizers/caen-*")
    kept = dict(np.load(path))
    delete(site, LEAVER)
    assert api.refresh(site.config, until=until(FIRST_NIGHT + 1)).exit_code == 0
    assert site.files_holding(LEAVER) == []
    for name in MODELS:
        card = site.live(name).card
        assert not knows(site, name, LEAVER)
        assert card.weights_id == first.site.live(name).card.weights_id
        assert card.snapshot_time == SHOP.midnight(FIRST_NIGHT + 2)
    assert "Nothing is new" in api.refresh(site.config, until=until(FIRST_NIGHT + 1)).summary

    resumed = {}

    def look(trainer, period):
        variables = trainer.state | trainer.model.named_variables()
        resumed.update({name: variable.numpy() for name, variable in variables.items()})
        raise InputError("seen")

    monkeypatch.setattr(training.Trainer, "fit_warm", look)
    site.configure(models=["caen"]).run(FIRST_NIGHT + 1)
    before, after = (
        dict(zip(state["user-keys"], state["user-table:accumulator"].sum(axis=1), strict=True))
        for state in (kept, resumed)
    )
    assert len(shared := before.keys() & after.keys()) > 100
    assert all(before[key] == after[key] for key in shared)


def test_a_full_metadata_store_is_set_aside(second, tmp_path, monkeypatch):
    site = second.site.copy(tmp_path)
    monkeypatch.setattr("clicktide.pipeline.retention.METADATA_BYTES", 1)
    assert api.rollback(site.config, model="dmfp").exit_code == 0
    assert not (site.output / "metadata.sqlite").exists()
    with contextlib.closing(sqlite3.connect(site.output / "metadata-earlier.sqlite")) as store:
        assert store.execute("SELECT count(*) FROM Execution").fetchone() == (24,)
