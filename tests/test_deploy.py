"""What can be checked of the deployment files without Docker, Kubernetes or Airflow."""

import json
import re
import runpy
import subprocess
import sys
import tomllib
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import yaml

from clicktide.pipeline.versions import write_server_config
from clicktide.schemas.errors import InputError, RefusedError
from clicktide.schemas.features import Features
from clicktide.schemas.signatures import ranker_signatures, retriever_signatures

ROOT = Path(__file__).parent.parent
FINAL = [InputError.exit_code, RefusedError.exit_code]


def read(name):
    return (ROOT / name).read_text()


def command_that_exits(folder, code):
    path = folder / "clicktide"
    path.write_text(f'#!/bin/sh\necho "called with $*" >&2\nexit {code}\n')
    path.chmod(0o755)
    return str(path)


def test_both_images_run_as_a_numbered_user_other_than_root():
    parts = re.split(r"^FROM (\S+) AS (\S+)$", read("Dockerfile"), flags=re.MULTILINE)[1:]
    parents = dict(zip(parts[1::3], parts[0::3], strict=True))
    bodies = dict(zip(parts[1::3], parts[2::3], strict=True))
    assert list(parents)[-1] == "cpu"
    for target in ("cpu", "gpu"):
        steps = bodies[parents[target]] + bodies[target]
        assert re.findall(r"^USER (.*)", steps, re.MULTILINE) == ["1000:1000"]
        assert re.findall(r"--from=(\S+)", steps) == [f"build-{target}"]


def test_the_build_gets_the_package_and_nothing_else():
    rules = [line for line in read(".dockerignore").splitlines() if not line.startswith("#")]
    assert rules[0] == "*"
    packages = {path.parent.name for path in ROOT.glob("*/py.typed")}
    files = {"setup.py", "pyproject.toml", "requirements.txt", "README.md", "LICENSE"}
    assert {rule[1:] for rule in rules if rule.startswith("!")} == packages | files
    assert "gpu" in tomllib.loads(read("pyproject.toml"))["project"]["optional-dependencies"]


def test_the_server_is_private_and_finds_what_the_pipeline_writes(tmp_path):
    serving = yaml.safe_load(read("deploy/compose.yaml"))["services"]["serving"]
    assert serving["ports"] == ["127.0.0.1:8500:8500", "127.0.0.1:8501:8501"]
    [volume] = serving["volumes"]
    assert volume["read_only"]
    write_server_config(str(tmp_path), ["caen"])
    [config] = tmp_path.iterdir()
    assert f"--model_config_file={volume['target']}/{config.name}" in serving["command"]
    assert f'"{volume["target"]}/caen"' in config.read_text()


def test_the_server_is_as_new_as_the_tensorflow_that_exports():
    pinned = re.search(r"^tensorflow==(\d+\.\d+)", read("requirements.txt"), re.MULTILINE)[1]
    assert f"image: tensorflow/serving:{pinned}." in read("deploy/compose.yaml")


@pytest.mark.parametrize("code", range(5))
def test_cron_mails_only_when_something_is_wrong(tmp_path, code):
    command = read("deploy/crontab").splitlines()[-1].split(maxsplit=5)[5]
    assert "%" not in command  # cron reads it as a new line
    variables = {"CLICKTIDE": command_that_exits(tmp_path, code), "CONFIG": "my shop.yaml"}
    mail = subprocess.check_output(["/bin/sh", "-c", command], env=variables, text=True)
    assert mail == (f"clicktide exited {code}\ncalled with run my shop.yaml\n" if code else "")


def test_kubernetes_does_not_retry_what_would_only_repeat():
    cron_job = yaml.safe_load(read("deploy/cronjob.yaml"))["spec"]
    assert cron_job["concurrencyPolicy"] == "Forbid"
    job = cron_job["jobTemplate"]["spec"]
    pod, rule = job["template"]["spec"], job["podFailurePolicy"]["rules"][0]
    assert pod["restartPolicy"] == "Never"  # a failure policy needs it
    assert (rule["action"], rule["onExitCodes"]["values"]) == ("FailJob", FINAL)
    assert rule["onExitCodes"]["containerName"] == pod["containers"][0]["name"]


@pytest.mark.parametrize("code", range(5))
def test_airflow_does_not_retry_what_would_only_repeat(tmp_path, monkeypatch, capfd, code):
    class NoRetryError(Exception):
        pass

    tasks = []
    sdk = SimpleNamespace(
        dag=lambda **_: lambda function: function,
        task=lambda **_: lambda function: lambda: tasks.append(function),
        AirflowFailException=NoRetryError,
    )
    for module in ("airflow", "airflow.sdk", "airflow.sdk.exceptions"):
        monkeypatch.setitem(sys.modules, module, sdk)
    names = runpy.run_path(str(ROOT / "deploy/airflow_dag.py"))
    [retrain] = tasks
    retrain.__globals__.update(names, CLICKTIDE=command_that_exits(tmp_path, code))
    if code:
        with pytest.raises(NoRetryError if code in FINAL else subprocess.CalledProcessError):
            retrain()
    else:
        retrain()
    assert capfd.readouterr().err == f"called with run {names['CONFIG']}\n"


def test_the_curl_examples_cover_every_signature_with_its_inputs():
    models = {"caen": ranker_signatures(Features()), "dmfp": retriever_signatures()}
    covered = set()
    for model, text in re.findall(r"models/(\w+):predict -d '(.*?)'", read("docs/deploy.md"), re.S):
        body = json.loads(text)
        specs = models[model][body["signature_name"]]
        axes = {name: np.ndim(values) for name, values in body["inputs"].items()}
        assert axes == {name: len(spec.shape) for name, spec in specs.items()}
        covered.add((model, body["signature_name"]))
    assert covered == {(model, name) for model in models for name in models[model]}
