import errno
import io
import shutil
import signal
import subprocess
import sys
import time
from typing import ClassVar

import pytest
from apache_beam.io.filesystem import FileMetadata, FileSystem
from google.protobuf import text_format

from clicktide.pipeline.versions import Versions, write_server_config
from clicktide.schemas.errors import ClicktideError, InputError


class MockBucket(FileSystem):
    """An object store in memory. It keeps every state it was in, and can fail one write."""

    objects: ClassVar[dict] = {}
    states: ClassVar[list] = []
    fail_at = None

    @classmethod
    def scheme(cls):
        return "mockbucket"

    def _put(self, path, content):
        self.states.append(dict(self.objects))
        if len(self.states) == self.fail_at:
            raise OSError("quota exceeded")
        self.objects[path] = content

    def create(self, path, mime_type=None, compression_type=None):
        put = self._put

        class Upload(io.BytesIO):
            def __exit__(self, *error):
                put(path, self.getvalue())

        return Upload()

    def open(self, path, mime_type=None, compression_type=None):
        if path not in self.objects:
            raise FileNotFoundError(errno.ENOENT, "Not found")
        return io.BytesIO(self.objects[path])

    def rename(self, sources, targets):
        for source, target in zip(sources, targets, strict=True):
            self._put(target, self.objects[source])
            del self.objects[source]

    def delete(self, paths):
        for path in paths:
            del self.objects[path]
            self.states.append(dict(self.objects))

    def exists(self, path):
        return path in self.objects

    def has_dirs(self):
        return False

    def _list(self, prefix):
        return [FileMetadata(p, len(c)) for p, c in self.objects.items() if p.startswith(prefix)]

    join = split = mkdirs = copy = size = last_updated = checksum = metadata = None


BUCKET = "mockbucket://shop/serving"
FILES = ["assets.extra/config.json", "saved_model.pb", "variables/variables.index"]


@pytest.fixture(autouse=True)
def empty_bucket():
    MockBucket.objects.clear()
    MockBucket.states.clear()


@pytest.fixture(params=["folder", "bucket"])
def serving(request, tmp_path):
    return BUCKET if request.param == "bucket" else str(tmp_path / "serving")


def export(tmp_path, content):
    folder = tmp_path / content
    for name in FILES:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content)
    return folder


def contents(folder):
    return {str(p.relative_to(folder)): p.is_file() and p.read_text() for p in folder.rglob("*")}


def test_pushes_in_one_second_get_rising_numbers_and_come_back_whole(serving, tmp_path):
    versions = Versions(serving, "caen")
    assert versions.live() is None
    started = int(time.time())
    first, second = (versions.push(export(tmp_path, name)) for name in ("first", "second"))
    assert started <= first < second == versions.live()
    assert versions.numbers() == [first, second]
    assert versions.path(first) == f"{serving}/caen/{first}"
    assert versions.read(second, FILES[0]) == b"second"
    with versions.local(first) as folder:
        assert contents(folder) == contents(tmp_path / "first")
        assert versions.push(folder) > second
    assert versions.read(versions.live(), FILES[0]) == b"first"
    assert Versions(serving, "dmfp").numbers() == []


def test_prune_spares_the_live_and_the_protected(serving, tmp_path):
    versions = Versions(serving, "caen")
    numbers = [versions.push(export(tmp_path, "model")) for _ in range(5)]
    versions.prune(keep=2, protect={numbers[0]})
    assert versions.numbers() == [numbers[0], *numbers[3:]]
    versions.prune(keep=0, protect=set())
    assert versions.numbers() == numbers[4:]


def test_what_is_missing_is_named(serving, tmp_path):
    versions = Versions(serving, "caen")
    with pytest.raises(ClicktideError, match="not a SavedModel"):
        versions.push(tmp_path)
    with pytest.raises(ClicktideError, match=r"caen/7/config\.json"):
        versions.read(7, "config.json")
    with pytest.raises(ClicktideError, match="no complete version"), versions.local(7):
        pass
    with pytest.raises(InputError, match=r"serving\.path"):
        Versions("unknown://shop", "caen")


def test_a_full_disk_leaves_the_serving_folder_as_it_was(tmp_path, monkeypatch):
    def fill_up(source, target):
        target.write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")

    versions = Versions(str(tmp_path / "serving"), "caen")
    versions.push(export(tmp_path, "first"))
    before = contents(tmp_path / "serving")
    monkeypatch.setattr(shutil, "copyfile", fill_up)
    with pytest.raises(ClicktideError, match="No space left"):
        versions.push(export(tmp_path, "second"))
    assert contents(tmp_path / "serving") == before


KILLED_PUSH = """
import os, pathlib, signal, sys
from clicktide.pipeline.versions import Versions
assert "tensorflow" not in sys.modules and "apache_beam" not in sys.modules
os.fsync = lambda descriptor: os.kill(os.getpid(), signal.SIGKILL)
Versions(sys.argv[1], "caen").push(pathlib.Path(sys.argv[2]))
"""


def test_a_killed_push_shows_nothing_and_needs_no_repair(tmp_path):
    serving = tmp_path / "serving"
    command = [sys.executable, "-c", KILLED_PUSH, serving, export(tmp_path, "first")]
    assert subprocess.run(command).returncode == -signal.SIGKILL
    assert [path.name for path in (serving / "caen").iterdir()] == [".staging"]
    number = Versions(str(serving), "caen").push(export(tmp_path, "second"))
    assert [path.name for path in (serving / "caen").iterdir()] == [str(number)]


def test_a_users_numbered_folder_is_neither_live_nor_removed(tmp_path):
    foreign = tmp_path / "caen" / "9000000000"
    foreign.mkdir(parents=True)
    versions = Versions(str(tmp_path), "caen")
    assert versions.live() is None
    assert versions.push(export(tmp_path, "model")) == 9000000001
    assert foreign.exists()


def test_a_bucket_stopped_at_any_step_has_only_whole_versions_and_can_be_cleaned(tmp_path):
    versions = Versions(BUCKET, "caen")
    for name in ("first", "second"):
        versions.push(export(tmp_path, name))
    versions.prune(keep=1, protect=set())
    for state in list(MockBucket.states):
        MockBucket.objects.clear()
        MockBucket.objects.update(state)
        whole = {f"{versions.path(n)}/{name}" for n in versions.numbers() for name in FILES}
        versions.clean()
        assert set(MockBucket.objects) == whole


@pytest.mark.parametrize("step", range(1, 2 * len(FILES) + 1))
def test_a_failed_write_leaves_the_bucket_as_it_was(tmp_path, monkeypatch, step):
    versions = Versions(BUCKET, "caen")
    versions.push(export(tmp_path, "first"))
    before = dict(MockBucket.objects)
    monkeypatch.setattr(MockBucket, "fail_at", len(MockBucket.states) + step)
    with pytest.raises(ClicktideError, match="quota exceeded"):
        versions.push(export(tmp_path, "second"))
    assert MockBucket.objects == before


def test_the_server_config_parses_and_is_written_only_when_it_changes(tmp_path):
    from tensorflow_serving.config.model_server_config_pb2 import ModelServerConfig

    path = tmp_path / "models.config"
    write_server_config(str(tmp_path), ["caen"])
    write_server_config(str(tmp_path), ["dmfp", "caen"])
    models = text_format.Parse(path.read_text(), ModelServerConfig()).model_config_list.config
    assert [model.base_path for model in models] == ["/models/caen", "/models/dmfp"]
    inode = path.stat().st_ino
    write_server_config(str(tmp_path), ["caen", "dmfp"])
    assert path.stat().st_ino == inode
    write_server_config(BUCKET, ["caen", "dmfp"])
    assert MockBucket.objects == {f"{BUCKET}/models.config": path.read_bytes()}
