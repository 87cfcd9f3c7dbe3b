"""Jobs whose files travel through the shared location, on a runner in this process."""

import contextlib
import tempfile
import time

import apache_beam as beam
import grpc
import pytest

from clicktide.features import days
from clicktide.features.runners import storage
from clicktide.features.runners.jobs import beam_job
from clicktide.features.runners.parcels import Outbox, Parcel
from clicktide.features.runners.shared import ABANDONED_AFTER, JOBS
from clicktide.pipeline.evaluation.analysis import evaluate, load_evaluation
from clicktide.schemas.errors import ClicktideError
from clicktide.schemas.runner import Runner
from tests.evaluation.synthetic import ranker_columns, write
from tests.features.shop import Shop, random_logs, read_examples, text
from tests.runners.bucket import left_in, url_of


@pytest.fixture(params=["folder", "bucket"])
def runner(request, tmp_path, monkeypatch):
    """Whatever a test does, no file stays in the shared location or on a worker's disk."""
    shared, scratch = tmp_path / "shared", tmp_path / "scratch"
    scratch.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    location = url_of(shared) if request.param == "bucket" else str(shared)
    yield Runner(options=["--runner=FnApiRunner"], shared=location)
    assert not left_in(shared) and not left_in(scratch)


def test_examples_equal_the_local_ones_and_share_their_cache(runner, tmp_path, monkeypatch):
    monkeypatch.setattr(days, "SHARD_ROWS", 20)
    shop = Shop(tmp_path / "shop", random_logs(0))
    sent = days.build_days(shop.index, "caen", shop.days, tmp_path / "cache", runner=runner)
    assert max(len(day.files) for day in sent) > 1
    for theirs, ours in zip(sent, shop.build(), strict=True):
        assert (theirs.rows, theirs.late) == (ours.rows, ours.late)
        assert text(read_examples(theirs.files)) == text(read_examples(ours.files))
    again = days.build_days(shop.index, "caen", shop.days, tmp_path / "cache")
    assert not any(day.built for day in again)


@pytest.mark.parametrize("runner", ["bucket"], indirect=True)
def test_the_evaluation_equals_the_local_one(runner, tmp_path):
    predictions = write(ranker_columns(0, size=500, categories=2), tmp_path / "scores.parquet")
    evaluate("caen", predictions, tmp_path / "ours")
    evaluate("caen", predictions, tmp_path / "theirs", runner=runner)
    assert load_evaluation(tmp_path / "theirs") == load_evaluation(tmp_path / "ours")


def test_a_failed_job_says_why_and_leaves_nothing(runner, tmp_path):
    (users := tmp_path / "users.txt").write_text("ann")

    def fail(parcel):
        with parcel.open() as path:
            raise LookupError(f"{len(path.read_text())} is too few")

    message = "The test job failed on FnApiRunner: LookupError: 3 is too few"
    with pytest.raises(ClicktideError, match=message) as failure, beam_job("test", runner) as job:
        _ = job.spread([job.send(users)]) | beam.Map(fail)
    assert failure.value.exit_code == 1


@pytest.mark.parametrize("kind", ["outbox", "sink"])
def test_a_result_that_never_arrives_is_a_failure(runner, tmp_path, kind):
    with pytest.raises(ClicktideError, match="no worker left"), beam_job("test", runner) as job:
        _ = job.spread([getattr(job, kind)(tmp_path)]) | beam.Map(str)


def test_a_location_that_cannot_be_written_is_named(tmp_path):
    (file := tmp_path / "file").write_text("")
    runner = Runner(options=["--runner=FnApiRunner"], shared=str(file))
    with pytest.raises(ClicktideError, match=str(file)), beam_job("test", runner) as job:
        job.send(file)


def test_a_job_server_that_does_not_answer_is_named(runner, monkeypatch):
    def time_out():
        raise grpc.FutureTimeoutError

    with pytest.raises(ClicktideError, match="--job_endpoint"), beam_job("test", runner) as job:
        monkeypatch.setattr(job.pipeline, "run", time_out)


def test_an_interrupt_cancels_the_job(runner, tmp_path, monkeypatch):
    class Interrupted:
        cancelled = False

        def wait_until_finish(self):
            raise KeyboardInterrupt

        def cancel(self):
            self.cancelled = True

    result = Interrupted()
    (users := tmp_path / "users.txt").write_text("ann")
    with pytest.raises(KeyboardInterrupt), beam_job("test", runner) as job:
        monkeypatch.setattr(job.pipeline, "run", lambda: result)
        job.send(users)
    assert result.cancelled


def test_only_one_finished_attempt_counts(runner, tmp_path, monkeypatch):
    outbox = Outbox(f"{runner.shared}/1", shared=True)

    def attempt(name):
        with outbox.open() as folder:
            for part in ("examples", "summary"):
                (folder / part).write_text(name)

    def die_halfway(folder, names, location):
        storage.touch(f"{location}/{names[0]}")
        raise ConnectionError

    with monkeypatch.context() as patch, contextlib.suppress(ConnectionError):
        patch.setattr(storage, "upload", die_halfway)
        attempt("lost")
    with pytest.raises(FileNotFoundError):
        outbox.collect(tmp_path / "result")
    attempt("retry")
    attempt("backup")
    outbox.collect(tmp_path / "result")
    found = [path.read_text() for path in (tmp_path / "result").iterdir()]
    assert found in (["retry"] * 2, ["backup"] * 2)
    storage.remove(outbox.location)


def test_readers_in_one_process_share_a_copy_until_the_last_is_done(tmp_path):
    (tmp_path / "index").write_text("ann")
    parcel = Parcel(url_of(tmp_path), "index", ("index",))
    with parcel.open() as first:
        with parcel.open() as second:
            assert first == second != tmp_path / "index"
        assert first.read_text() == "ann"
    assert not first.exists()


def test_a_killed_run_is_cleaned_up_after_and_a_running_one_is_not(runner):
    root, now = f"{runner.shared}/{JOBS}", int(time.time())
    killed = f"{now - ABANDONED_AFTER - 1}-examples-{'0' * 12}/1/index.json"
    others = [f"{now - 60}-examples-{'1' * 12}/1/index.json", "notes/1.txt"]
    for name in (killed, *others):
        storage.touch(f"{root}/{name}")
    with beam_job("test", runner) as job:
        _ = job.spread([1]) | beam.Map(str)
    assert storage.stored_in(root) == others
    storage.remove(root)
