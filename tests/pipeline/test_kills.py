"""kill -9 inside stages, one after another on one output folder.

Every stage of both models: CLICKTIDE_KILL_SWEEP=1 pytest tests/pipeline/test_kills.py
"""

import os
import signal

import pytest

from clicktide.pipeline import api
from clicktide.pipeline.versions import GRAPH
from clicktide.schemas.stored import CARD_FILE, WARMUP_FILE
from tests.pipeline.shop import FIRST_NIGHT, until

pytestmark = pytest.mark.xdist_group("pipeline-both")

SECOND = FIRST_NIGHT + 1
STAGES = [
    *("read", "start_up", "statistics", "data_gate"),
    *(
        f"{stage} {model}"
        for stage in ("examples", "train", "export", "evaluate")
        for model in ("caen", "dmfp")
    ),
    *("model_gate", "push caen", "push dmfp"),
]
KILLER = """
import contextlib, os, shutil, signal, threading
from clicktide.pipeline.job import Job

def kill():
    os.kill(os.getpid(), signal.SIGKILL)

def copy_and_kill(source, target, copy=shutil.copyfile, **options):
    copy(source, target, **options)
    if str(target).endswith("saved_model.pb"):
        kill()

# The kill comes in mid-stage. A quick stage gets it at its end, and a push with half its files.
@contextlib.contextmanager
def stage(job, name, original=Job.stage):
    with original(job, name) as result:
        if name == {stage!r} and name.startswith("push"):
            shutil.copyfile = copy_and_kill
        elif name == {stage!r}:
            threading.Timer(1.5 if name.startswith("train") else 0.2, kill).start()
        yield result
        if name == {stage!r}:
            kill()

Job.stage = stage
"""
WHOLE = {GRAPH, CARD_FILE, WARMUP_FILE, "variables/variables.index"}


def kill_in(site, stage, command="run"):
    arguments = ["--until", until(SECOND)] if command != "rollback" else []
    done = site.call(command, *arguments, before=KILLER.format(stage=stage))
    assert done.returncode == -signal.SIGKILL, done.stderr
    assert not any(line.startswith(f"{stage} ") for line in done.stderr.splitlines())
    for version in site.output.glob("serving/*/[0-9]*"):
        assert {str(path.relative_to(version)) for path in version.rglob("*")} > WHOLE
    assert len(list(site.output.glob("artifacts/*"))) <= 1


def finish(site):
    result = site.run(SECOND)
    assert result.exit_code == 0, result.summary
    assert all(model.path == site.live(name).path for name, model in result.models.items())
    assert not [*site.output.glob("serving/*/.*"), *site.output.glob("work")]
    assert len(set(site.scores().values())) > 1


def test_kills_while_building_examples_and_while_pushing(ranker):
    served, live = ranker.served(), ranker.live().number
    kill_in(ranker, "examples caen")
    assert ranker.served() == served
    kill_in(ranker, "push caen")
    assert (ranker.output / "serving/caen/.staging" / GRAPH).exists()
    assert api.status(ranker.config).models["caen"].versions == [live]
    finish(ranker)


@pytest.mark.skipif(not os.environ.get("CLICKTIDE_KILL_SWEEP"), reason="set CLICKTIDE_KILL_SWEEP=1")
def test_a_kill_in_every_stage(ranker):
    scores = ranker.scores()
    ranker.configure(models=["caen", "dmfp"])
    for stage in STAGES:
        kill_in(ranker, stage)
        assert ranker.live("dmfp") is None
    kill_in(ranker, "refresh caen", "refresh")
    finish(ranker)
    kill_in(ranker, "rollback caen", "rollback")
    assert api.status(ranker.config).models["caen"].version == ranker.live().number
    assert ranker.scores() != scores
