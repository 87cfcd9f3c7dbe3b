"""An object store for tests: `testbucket://tmp/x` is kept in `/tmp/x`, so processes can share it.

Code that takes such a URL for a local path finds nothing there.
"""

import os
import posixpath
import shutil
from pathlib import Path

from apache_beam.io.filesystem import FileMetadata, FileSystem

SCHEME = "testbucket"


def url_of(folder):
    return f"{SCHEME}:/{folder}"


def left_in(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def _disk(url):
    return Path(url.removeprefix(f"{SCHEME}:/"))


class Bucket(FileSystem):
    @classmethod
    def scheme(cls):
        return SCHEME

    def has_dirs(self):
        return False

    def join(self, base, *parts):
        return posixpath.join(base, *parts)

    def split(self, path):
        return posixpath.split(path)

    def mkdirs(self, path):
        pass

    def create(self, path, mime_type=None, compression_type=None):
        _disk(path).parent.mkdir(parents=True, exist_ok=True)
        return _disk(path).open("wb")

    def open(self, path, mime_type=None, compression_type=None):
        return _disk(path).open("rb")

    def rename(self, sources, targets):
        for source, target in zip(sources, targets, strict=True):
            _disk(source).replace(_disk(target))

    def delete(self, paths):
        for path in map(_disk, paths):
            shutil.rmtree(path) if path.is_dir() else path.unlink()

    def exists(self, path):
        return _disk(path).is_file()

    def _list(self, prefix):
        for folder, _, names in os.walk(_disk(posixpath.dirname(prefix))):
            for path in (Path(folder, name) for name in names):
                if url_of(path).startswith(prefix):
                    yield FileMetadata(url_of(path), path.stat().st_size)

    copy = size = last_updated = checksum = metadata = None
