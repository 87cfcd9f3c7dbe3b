"""Every way for a run to end badly gives its exit code, its JSON and, if it started, a report."""

import errno
import json
import logging
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from tfx.orchestration.portable import inputs_utils
from tfx.orchestration.portable.input_resolution import exceptions

from clicktide.pipeline import api, versions
from clicktide.pipeline.noise import diverted_to
from clicktide.pipeline.output_folder import lock
from clicktide.pipeline.stages import training
from clicktide.schemas.errors import ClicktideError
from tests.pipeline.shop import FIRST_NIGHT, NO_TENSORFLOW, edit, invoke, until

pytestmark = pytest.mark.xdist_group("pipeline-changes")

SECOND = FIRST_NIGHT + 1
CONTRACT = {"report", "rows", "seconds", "models", "exit_code", "summary"}


@pytest.mark.parametrize("command", ["run", "refresh", "rollback"])
def test_a_second_run_exits_4(fresh, command):
    with lock(fresh.output):
        code, result = invoke(fresh, command)
    assert (code, result["exit_code"], result["report"]) == (4, 4, None)
    assert f"process {os.getpid()}" in result["summary"]
    assert set(result) > CONTRACT


@pytest.mark.parametrize("command", ["run", "refresh", "rollback", "status", "report"])
def test_a_bad_config_exits_2_with_json(fresh, command):
    code, result = invoke(fresh.configure(modles=[]), command)
    assert (code, result["seconds"]) == (2, {"examples": 0})
    assert "modles: unknown key" in result["summary"]


def test_refresh_and_rollback_need_a_version(fresh):
    assert "Use `clicktide run` first" in invoke(fresh, "refresh")[1]["summary"]
    assert "no earlier weights" in invoke(fresh, "rollback")[1]["summary"]


def test_unusable_logs_are_quoted_to_the_caller_and_not_in_the_report(fresh):
    edit(fresh.impressions(1), lambda rows: rows.assign(user_id="private-id", item_id=None))
    code, result = invoke(fresh, "run")
    assert (code, result["models"]["caen"]["pushed"]) == (2, False)
    assert "private-id" in result["summary"]
    assert "(data.impressions)" in Path(result["report"]).read_text()
    assert fresh.files_holding("private-id") == [Path(result["rejects"])]
    assert "clicktide_last_run_exit_code 2.0" in (fresh.output / "metrics.prom").read_text()


@pytest.mark.parametrize("arguments", [["check"], ["status"], ["run", "--help"]])
def test_light_commands_load_no_tensorflow(fresh, arguments):
    done = fresh.call(*arguments, before=f"{NO_TENSORFLOW}; import clicktide.pipeline.api")
    assert (done.returncode, done.stderr) == (0, "")


def test_every_command_is_a_function_of_the_api():
    from typer.main import get_command

    from clicktide.pipeline.cli import app

    for name in {*api.__all__, *get_command(app).commands} - {"import"}:
        assert callable(getattr(api, name))


def test_a_node_whose_inputs_do_not_resolve_fails_the_run(ranker, monkeypatch):
    resolve = inputs_utils.resolve_input_artifacts

    def fail_after_reading(*, pipeline_node, **arguments):
        if pipeline_node.node_info.id != "LogReader":
            raise exceptions.FailedPreconditionError("an artifact is missing")
        return resolve(pipeline_node=pipeline_node, **arguments)

    monkeypatch.setattr(inputs_utils, "resolve_input_artifacts", fail_after_reading)
    served = ranker.served()
    result = ranker.run(SECOND)
    assert (result.exit_code, ranker.served()) == (1, served)
    assert "7 of the pipeline's nodes did not complete" in result.summary


def test_a_pipeline_object_that_was_not_run_is_no_success(ranker):
    with pytest.raises(ClicktideError, match="did not complete"), api.open_pipeline(ranker.config):
        pass
    assert api.status(ranker.config).last_exit_code == 1


def test_a_full_disk_during_the_push_leaves_no_version_and_the_next_run_pushes(ranker, monkeypatch):
    copy, served = shutil.copyfile, ranker.served()

    def fill_up(source, target, **options):
        copy(source, target, **options)
        if versions.STAGING in str(target) and target.name == versions.GRAPH:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(shutil, "copyfile", fill_up)
        result = ranker.run(SECOND)
    assert (result.exit_code, ranker.served()) == (1, served)
    assert "No space left on device" in Path(result.report).read_text()
    assert ranker.run(SECOND).models["caen"].pushed


def test_nights_that_fail_do_not_add_up_on_disk(ranker, monkeypatch):
    def fail(*_):
        raise KeyError("private-id")

    monkeypatch.setattr(training, "train", fail)
    ranker.configure(split={"train": "1d"}, retention={"reports": 2})
    for night in range(SECOND, SECOND + 3):
        result = ranker.run(night)
        assert result.exit_code == 1
        assert len(list(ranker.output.glob("examples/caen/*"))) == 2
        assert len(list(ranker.output.glob("reports/*/"))) == 2
        assert not any([*ranker.output.glob("artifacts/*"), *ranker.output.glob("work/*")])
    assert "KeyError: 'private-id'" in result.summary
    assert {path.name for path in ranker.files_holding("private-id")} == {"run.log"}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_run_with_a_report(ranker, number):
    served = ranker.served()
    # A shell's background job inherits an ignored SIGINT.
    before = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    command = ranker.command("run", "--json", "--until", until(SECOND), before=before)
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        while not process.stderr.readline().startswith(b"data_gate"):
            assert process.poll() is None
        process.send_signal(number)
        result = json.loads(process.communicate()[0])
    assert (process.returncode, ranker.served()) == (1, served)
    assert "interrupted" in result["summary"]
    assert api.status(ranker.config).last_summary == result["summary"]
    assert not (ranker.output / "work").exists()


def test_a_handler_made_during_one_run_writes_to_the_next_runs_log(tmp_path):
    logger = logging.Logger("library")
    with diverted_to(tmp_path / "first.log"):
        logger.addHandler(logging.StreamHandler(sys.stderr))
        logger.warning("one")
    with diverted_to(tmp_path / "second.log"):
        logger.warning("two")
    assert [path.read_text() for path in sorted(tmp_path.iterdir())] == ["one\n", "two\n"]
