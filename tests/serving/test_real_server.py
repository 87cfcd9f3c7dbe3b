"""The pushed models in a real TF Serving, where this machine has one. Nothing is downloaded."""

import contextlib
import shutil
import socket
import subprocess
import time
import uuid
from pathlib import Path

import pytest
import yaml

from clicktide.pipeline.client import ServingError
from clicktide.pipeline.queries.asking import recommend
from tests.serving.shop import NOON

pytestmark = pytest.mark.xdist_group("serving")
COMPOSE = yaml.safe_load((Path(__file__).parents[2] / "deploy/compose.yaml").read_text())
IMAGE = COMPOSE["services"]["serving"]["image"]
LOOPBACK = "127.0.0.1"


def free_ports():
    with socket.create_server((LOOPBACK, 0)) as one, socket.create_server((LOOPBACK, 0)) as other:
        return one.getsockname()[1], other.getsockname()[1]


def succeeds(*command):
    with contextlib.suppress(OSError, subprocess.TimeoutExpired):
        return subprocess.run(command, capture_output=True, timeout=30).returncode == 0
    return False


@contextlib.contextmanager
def in_docker(serving, folder):
    """Yields the process, its gRPC target and its REST URL."""
    (grpc, rest), name = free_ports(), f"clicktide-test-{uuid.uuid4().hex}"
    command = ["docker", "run", "--rm", "--pull=never", f"--name={name}"]
    command += [f"--publish={LOOPBACK}:{grpc}:8500", f"--publish={LOOPBACK}:{rest}:8501"]
    command += [
        f"--volume={serving}:/models:ro",
        IMAGE,
        "--model_config_file=/models/models.config",
    ]
    with subprocess.Popen(command) as process:
        try:
            yield process, [f"{LOOPBACK}:{grpc}", f"http://{LOOPBACK}:{rest}"]
        finally:
            succeeds("docker", "rm", "--force", name)


@contextlib.contextmanager
def as_binary(serving, folder):
    """The server's ports listen on every interface, so it gets a socket file in their place."""
    models = (serving / "models.config").read_text().replace('"/models/', f'"{serving}/')
    (folder / "models.config").write_text(models)
    command = ["tensorflow_model_server", "--port=0", f"--grpc_socket_path={folder}/grpc"]
    with subprocess.Popen([*command, f"--model_config_file={folder}/models.config"]) as process:
        try:
            yield process, [f"unix:{folder}/grpc"]
        finally:
            process.terminate()


@pytest.fixture(scope="session")
def start_server():
    if shutil.which("tensorflow_model_server"):
        return as_binary
    if succeeds("docker", "image", "inspect", IMAGE):
        return in_docker
    pytest.skip(f"needs tensorflow_model_server, or a running Docker engine that has {IMAGE}")


def test_a_real_server_answers_as_the_local_session_does(
    start_server, request, monkeypatch, tmp_path_factory
):
    monkeypatch.setenv("no_proxy", LOOPBACK)
    config = request.getfixturevalue("config")
    live = {"prices": {"i10": 1.5}, "recent": [("i5", NOON - 60)], "exclude": ["i6"]}
    live["columns"] = {"device": "app", "promotion": {"i10": 1}}

    def scores(options, server=None):
        answer = recommend(config, "u1", 50, at=NOON, server=server, **options)
        return {row.item_id: row.score for row in answer.items}

    folder = tmp_path_factory.mktemp("s")
    with start_server(Path(config.serving_path), folder) as (process, addresses):
        # A version takes traffic only once the server has replayed its whole warm-up.
        for _ in range(120):
            assert process.poll() is None, "the server has stopped"
            with contextlib.suppress(ServingError):
                scores({}, addresses[-1])
                break
            time.sleep(1)
        for options in ({}, live):
            expected = scores(options)
            for address in addresses:
                assert scores(options, address) == pytest.approx(expected, abs=1e-4)
