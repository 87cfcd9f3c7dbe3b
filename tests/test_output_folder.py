import errno
import json
import os
import signal
import subprocess
import sys

import pytest

from clicktide.pipeline.output_folder import lock, open_output, write_atomically
from clicktide.schemas.errors import InputError, LockedError

HOLD_AND_FORK = """
import os, pathlib, sys
from clicktide.pipeline.output_folder import lock
with lock(pathlib.Path(sys.argv[1])):
    if os.fork() == 0:
        print(os.getpid(), flush=True)
    sys.stdin.read()
    os._exit(0)
"""


def test_the_lock_names_its_holder_and_dies_with_it_though_a_worker_lives_on(tmp_path):
    command = [sys.executable, "-c", HOLD_AND_FORK, str(tmp_path)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        worker = int(holder.stdout.readline())
        with pytest.raises(LockedError, match=f"process {holder.pid} on"), lock(tmp_path):
            pass
        holder.send_signal(signal.SIGKILL)
        holder.wait()
        os.kill(worker, 0)
        with lock(tmp_path):
            assert f"process {os.getpid()} " in (tmp_path / ".lock").read_text()


def test_an_error_frees_the_lock(tmp_path):
    for _ in range(2):
        with pytest.raises(KeyError), lock(tmp_path):
            raise KeyError


def test_a_new_folder_gets_a_format_and_opens_again(tmp_path):
    output = tmp_path / "runs" / "shop"
    open_output(output)
    (output / "serving").mkdir()
    open_output(output)
    assert json.loads((output / "format.json").read_text())["version"] == 1


def test_a_fresh_volume_and_a_killed_first_run_are_accepted(tmp_path):
    (tmp_path / "lost+found").mkdir()
    (tmp_path / ".format.json.1f.draft").touch()
    open_output(tmp_path)
    assert (tmp_path / "format.json").exists()


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("notes.txt", "", "did not write, such as 'notes.txt'"),
        ("format.json", '{"version": 1}', "not written by clicktide"),
        ("format.json", "[", "not written by clicktide"),
        ("format.json", '{"product": "clicktide", "version": 2}', "has format 2"),
    ],
)
def test_a_folder_that_is_not_ours_is_left_alone(tmp_path, name, content, cause):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=cause), lock(tmp_path):
        pass
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_a_file_is_not_an_output_folder(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="cannot be the output folder"):
        open_output(tmp_path / "file")


def test_a_failed_write_keeps_the_old_file(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    path = tmp_path / "state.json"
    write_atomically(path, "old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        write_atomically(path, b"new")
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "old"


def test_the_draft_of_a_killed_write_is_removed_later(tmp_path):
    draft = tmp_path / ".state.json.1f.draft"
    draft.touch()
    os.utime(draft, (0, 0))
    write_atomically(tmp_path / "state.json", "new")
    assert not draft.exists()
