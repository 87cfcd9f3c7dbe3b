"""One night on a job server with two workers, against the same night on the local runner.

`make test-flink` and `make test-portable` run this file. `make test` does not collect it.
"""

import contextlib
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import apache_beam as beam
import pandas as pd
import pytest

from clicktide.features.runners.jobs import beam_job
from clicktide.pipeline import api
from clicktide.pipeline.evaluation.analysis import evaluate, load_evaluation
from clicktide.schemas.errors import ClicktideError
from clicktide.schemas.runner import Runner
from tests.evaluation.synthetic import ranker_columns, write
from tests.pipeline.shop import FIRST_NIGHT, Site, examples
from tests.runners.bucket import left_in, url_of

MODELS = ("caen", "dmfp")


@dataclass(frozen=True)
class Cluster:
    runner: Runner
    shared: Path
    notes: Path | None
    """What each worker process wrote, where the workers are processes."""


@contextlib.contextmanager
def flink(folder):
    options = [
        "--runner=FlinkRunner",
        f"--flink_job_server_jar={os.environ['FLINK_JOB_SERVER']}",
        "--flink_master=[local]",
        "--parallelism=2",
        "--environment_type=LOOPBACK",
    ]
    yield options, None


@contextlib.contextmanager
def portable(folder):
    """Beam's own job server, which speaks the same protocols as Flink's."""
    port, notes = folder / "port", folder / "notes"
    notes.mkdir()
    with subprocess.Popen([sys.executable, "-m", "tests.runners.job_server", port]) as server:
        try:
            while not (port.exists() and port.read_text()):
                assert server.poll() is None
                time.sleep(0.2)
            options = [
                "--runner=PortableRunner",
                f"--job_endpoint=localhost:{port.read_text()}",
                "--environment_type=beam:env:harness_subprocess_python:v1",
                f"--environment_config={sys.executable} -m tests.runners.worker {notes}",
            ]
            yield options, notes
        finally:
            server.kill()


@pytest.fixture(scope="module", params=[flink, portable])
def cluster(request, tmp_path_factory):
    links = Path("/proc/net/dev").read_text().splitlines()[2:]
    in_use = {link.split(":")[0].strip() for link in links if int(link.split(":")[1].split()[0])}
    assert in_use <= {"lo"}, "Beam's servers bind every interface: use scripts/on-loopback"
    folder = tmp_path_factory.mktemp("cluster")
    with request.param(folder) as (options, notes):
        shared = folder / "shared"
        yield Cluster(Runner(options=options, shared=url_of(shared)), shared, notes)


@pytest.fixture(scope="module")
def sites(cluster, tmp_path_factory):
    section = cluster.runner.model_dump(mode="json")
    local = Site.create(tmp_path_factory.mktemp("local"))
    return local, local.copy(tmp_path_factory.mktemp("remote")).configure(beam=section)


@pytest.fixture(scope="module")
def results(sites):
    results = [site.run(FIRST_NIGHT) for site in sites]
    for result in results:
        assert result.exit_code == 0, result.summary
        print(result.seconds)
    return results


@pytest.mark.parametrize("model", MODELS)
def test_the_examples_are_equal(results, model):
    ours, theirs = (examples(result, model) for result in results)
    print(f"{sum(map(len, ours.values())):,} examples in {len(ours)} files")
    assert ours and theirs == ours


@pytest.mark.parametrize("model", MODELS)
def test_the_metrics_agree(results, model):
    ours, theirs = (result.models[model].metrics for result in results)
    print(ours, theirs, sep="\n")
    assert ours and theirs == pytest.approx(ours, abs=1e-6)


def test_every_slice_of_the_same_predictions_is_equal(cluster, tmp_path):
    predictions = write(ranker_columns(0), tmp_path / "predictions.parquet")
    evaluate("caen", predictions, tmp_path / "ours")
    evaluate("caen", predictions, tmp_path / "theirs", runner=cluster.runner)
    assert load_evaluation(tmp_path / "theirs") == load_evaluation(tmp_path / "ours")


def test_the_scores_agree(sites, results, tmp_path):
    def scores(site):
        output = tmp_path / "scores.parquet"
        api.score(site.config, site.impressions(FIRST_NIGHT + 1), output, like_logs=True)
        return pd.read_parquet(output).score.tolist()

    ours, theirs = map(scores, sites)
    assert ours and theirs == pytest.approx(ours, abs=1e-6)


def test_a_failure_in_a_worker_is_told(cluster):
    message = "The test job failed on .*ZeroDivisionError: division by zero"
    with pytest.raises(ClicktideError, match=message) as failure:  # noqa: SIM117
        with beam_job("test", cluster.runner) as job:
            _ = job.spread([0]) | beam.Map(lambda number: 1 / number)
    print(failure.value)


def test_both_workers_build_shards(cluster, results):
    if not cluster.notes:
        pytest.skip("the workers are threads of this process")
    jobs = [
        {line.split("/clicktide-jobs/")[1].split("/")[0] for line in path.read_text().split()}
        for path in cluster.notes.glob("*.txt")
    ]
    built = [job for names in jobs for job in names if "-examples-" in job]
    assert [built.count(job) for job in set(built)] == [2] * len(MODELS)


def test_nothing_stays_in_the_shared_location(cluster, results):
    assert cluster.shared.exists() and not left_in(cluster.shared)
