"""Several devices, and several workers, learn what one device does."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from benchmarks import two_workers
from benchmarks.devices import TWO_DEVICES
from clicktide.pipeline import api
from clicktide.schemas.errors import InputError
from tests.pipeline.shop import FIRST_NIGHT, Site, until

pytestmark = pytest.mark.xdist_group("pipeline-devices")

# TensorFlow's server binds every interface.
ON_LOOPBACK = Path(__file__).parents[2] / "scripts/on-loopback"
SECOND_WORKER_DIES = """
import os
if '"index": 1' in os.environ["TF_CONFIG"]:
    from clicktide.models.training import Trainer
    Trainer._train = lambda *_: os._exit(9)
"""


def as_two_workers(site, night, before=""):
    if subprocess.run([ON_LOOPBACK, "true"]).returncode:
        pytest.skip("needs unshare and ip, for a network that has only loopback")
    command = site.command("run", "--json", "--until", until(night), before=before)
    done = subprocess.run(
        [ON_LOOPBACK, sys.executable, two_workers.__file__, *command],
        stdout=subprocess.PIPE,
        timeout=400,
    )
    return json.loads(done.stdout)


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    """A first night on one device, and the second night that one device makes of it."""
    site = Site.create(tmp_path_factory.mktemp("first"))
    site.run(FIRST_NIGHT)
    alone = site.copy(tmp_path_factory.mktemp("alone"))
    return site, alone, alone.run(FIRST_NIGHT + 1)


def assert_learned_alike(site, result, first):
    before, alone, expected = first
    for name, model in result["models"].items():
        assert model["pushed"]
        assert model["metrics"]["auc"] == pytest.approx(
            expected.models[name].metrics["auc"], abs=0.01
        )
        start, ours, theirs = (s.arrays("weights", name) for s in (before, site, alone))
        assert ours.keys() == theirs.keys()
        # Hidden ids and negatives are drawn anew, so the weights move alike and not the same.
        kernels = [key for key in ours if key.endswith("kernel")]
        moves = [
            np.concatenate([(w[k] - start[k]).ravel() for k in kernels]) for w in (ours, theirs)
        ]
        assert np.corrcoef(*moves)[0, 1] > 0.6


def test_two_logical_devices(first, tmp_path):
    site = first[0].copy(tmp_path)
    done = site.call("run", "--json", "--until", until(FIRST_NIGHT + 1), before=TWO_DEVICES)
    assert done.returncode == 0, done.stderr
    assert_learned_alike(site, json.loads(done.stdout), first)


def test_two_workers(first, tmp_path):
    site = first[0].copy(tmp_path)
    (code, chief), (other_code, other) = as_two_workers(site, FIRST_NIGHT + 1)
    assert (code, other_code) == (0, 0)
    assert json.loads(other)["summary"].startswith("Trained CAEN and DMFP with the chief")
    assert_learned_alike(site, json.loads(chief), first)


def test_a_lost_worker_fails_the_run_and_nothing_is_pushed(first, tmp_path):
    site = first[0].copy(tmp_path)
    served = site.served()
    (code, chief), _ = as_two_workers(site, FIRST_NIGHT + 1, SECOND_WORKER_DIES)
    assert (code, site.served()) == (1, served)
    assert "TF_CONFIG" in json.loads(chief)["summary"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("worker", "TF_CONFIG: Invalid JSON"),
        ('{"cluster": {"ps": ["a:1"], "worker": ["b:1"]}}', "not 'ps'"),
        ('{"cluster": {"worker": ["a:1", "b:1"]}, "task": {"index": 2}}', "no worker 2"),
    ],
)
def test_a_bad_tf_config_is_named(monkeypatch, text, cause):
    monkeypatch.setenv("TF_CONFIG", text)
    with pytest.raises(InputError, match=cause):
        api.run("unread.yaml")
