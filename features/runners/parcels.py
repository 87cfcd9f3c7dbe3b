"""How a worker gets at a job's input files, and hands in the files that it makes."""

import contextlib
import tempfile
import threading
import uuid
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from clicktide.features.runners import storage

FINISHED = ".finished"


@dataclass(frozen=True)
class Parcel:
    """A file or folder for workers to read: `name`, inside `location`."""

    location: str
    name: str
    files: tuple[str, ...] = ()
    """What to fetch from `location`, if that is a URL."""

    @contextlib.contextmanager
    def open(self) -> Iterator[Path]:
        """It, on the worker's own disk. Do not change it."""
        if "://" in self.location:
            with _COPIES.of(self) as folder:
                yield folder / self.name
        else:
            yield Path(self.location, self.name)


@dataclass(frozen=True)
class Outbox:
    """Where one element's files go."""

    location: str
    shared: bool = False

    @contextlib.contextmanager
    def open(self) -> Iterator[Path]:
        """A folder to write them in.

        A runner may retry an element, or run it twice at once. So in a shared location each
        attempt has a folder of its own, which counts once it is marked as finished.
        """
        if not self.shared:
            yield Path(self.location)
            return
        attempt = f"{self.location}/{uuid.uuid4().hex}"
        with tempfile.TemporaryDirectory(prefix="clicktide-") as scratch:
            yield (folder := Path(scratch))
            storage.upload(folder, storage.files_in(folder), attempt)
        storage.touch(attempt + FINISHED)

    def collect(self, folder: Path) -> None:
        """Fetch the files of one finished attempt."""
        names = storage.stored_in(self.location)
        attempts = [name.removesuffix(FINISHED) for name in names if name.endswith(FINISHED)]
        if not attempts:
            raise FileNotFoundError(f"no worker left a result in {self.location}")
        prefix = f"{attempts[0]}/"
        files = [name.removeprefix(prefix) for name in names if name.startswith(prefix)]
        storage.download(f"{self.location}/{attempts[0]}", files, folder)


class _Copies:
    """The threads of a worker process share one copy of a parcel. The last one removes it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._folders: dict[Parcel, tempfile.TemporaryDirectory[str]] = {}
        self._readers: Counter[Parcel] = Counter()

    @contextlib.contextmanager
    def of(self, parcel: Parcel) -> Iterator[Path]:
        with self._lock:
            if parcel not in self._folders:
                scratch = tempfile.TemporaryDirectory(prefix="clicktide-")
                with contextlib.ExitStack() as on_failure:
                    on_failure.enter_context(scratch)
                    storage.download(parcel.location, parcel.files, Path(scratch.name))
                    on_failure.pop_all()
                self._folders[parcel] = scratch
            self._readers[parcel] += 1
        try:
            yield Path(self._folders[parcel].name)
        finally:
            with self._lock:
                self._readers[parcel] -= 1
                if not self._readers[parcel]:
                    del self._readers[parcel]
                    self._folders.pop(parcel).cleanup()


_COPIES = _Copies()
