"""A model's pushed versions, in the layout that TF Serving watches.

The server loads the highest child of `<serving>/<model>` whose name is a number, whole or not, and
ignores other names. So a version gets its number last and loses it first.
"""

import contextlib
import glob
import re
import shutil
import tempfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from clicktide.pipeline.output_folder import flush_to_disk, write_atomically
from clicktide.schemas.errors import ClicktideError, InputError

GRAPH = "saved_model.pb"
STAGING = ".staging"
RETIRED = ".retired"
SERVER_CONFIG = "models.config"


class Versions:
    """Pushing, pruning and cleaning need the run lock. Reading does not."""

    def __init__(self, serving_path: str, model: str) -> None:
        self._root = f"{serving_path.rstrip('/')}/{model}"
        self._store = _store_at(self._root)

    def numbers(self) -> list[int]:
        """The complete versions, oldest first."""
        with _explained(f"could not list {self._root}"):
            return sorted(number for number, whole in self._numbered().items() if whole)

    def live(self) -> int | None:
        return max(self.numbers(), default=None)

    def path(self, number: int) -> str:
        return f"{self._root}/{number}"

    def read(self, number: int, relative_name: str) -> bytes:
        with _explained(f"could not read {self.path(number)}/{relative_name}"):
            return self._store.read(f"{number}/{relative_name}")

    @contextlib.contextmanager
    def local(self, number: int) -> Iterator[Path]:
        """The version as a folder on this machine. Do not change it."""
        if number not in self.numbers():
            raise ClicktideError(f"there is no complete version at {self.path(number)}")
        with contextlib.ExitStack() as stack:
            with _explained(f"could not fetch {self.path(number)}"):
                folder = stack.enter_context(self._store.local(str(number)))
            yield folder

    def push(self, export: Path) -> int:
        """Make a copy of a SavedModel the live version. A failure leaves the live one as it was."""
        if not (export / GRAPH).is_file():
            raise ClicktideError(f"{export} is not a SavedModel: it has no {GRAPH}")
        with _explained(f"could not push to {self._root}"):
            highest = max(self._numbered(), default=0)
            self.clean()
            try:
                self._store.stage(export)
                number = max(highest + 1, int(time.time()))
                self._store.publish(str(number))
            except BaseException:
                with contextlib.suppress(ClicktideError):
                    self.clean()
                raise
        return number

    def clean(self) -> None:
        """Remove what a killed push or prune left behind."""
        with _explained(f"could not clean {self._root}"):
            # On a disk we never leave a numbered folder partial, so such a one is not ours.
            for number, whole in self._numbered().items():
                if not whole and isinstance(self._store, _Bucket):
                    self._store.retire(str(number))
            self._store.delete(RETIRED)
            self._store.delete(STAGING)

    def prune(self, keep: int, protect: set[int]) -> None:
        """Remove all versions but the newest `keep`, the protected ones and the live one."""
        for number in self.numbers()[: -max(keep, 1)]:
            if number not in protect:
                with _explained(f"could not remove {self.path(number)}"):
                    self._store.retire(str(number))

    def _numbered(self) -> dict[int, bool]:
        """Each version's number, and whether it is complete."""
        found: dict[int, bool] = {}
        for name in self._store.names():
            if match := re.fullmatch(r"(0|[1-9][0-9]{0,17})/(.*)", name):
                number = int(match[1])
                found[number] = found.get(number, False) or match[2] == GRAPH
        return found


def write_server_config(serving_path: str, models: Iterable[str]) -> None:
    """Write the file for `--model_config_file`, for a server that sees the folder as /models."""
    entries = "".join(
        f'  config {{ name: "{model}" base_path: "/models/{model}" '
        'model_platform: "tensorflow" }\n'
        for model in sorted(models)
    )
    content = f"model_config_list {{\n{entries}}}\n".encode()
    store = _store_at(serving_path.rstrip("/"))
    with _explained(f"could not write {serving_path}/{SERVER_CONFIG}"):
        if not store.exists(SERVER_CONFIG) or store.read(SERVER_CONFIG) != content:
            store.write(SERVER_CONFIG, content)


@contextlib.contextmanager
def _explained(what: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ClicktideError(f"{what}: {error.strerror or error}") from error


def _store_at(root: str) -> "_Folder | _Bucket":
    return _Bucket(root) if "://" in root else _Folder(Path(root))


def _files_in(folder: Path) -> list[str]:
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


class _Folder:
    """A file system on which renaming a folder is atomic."""

    def __init__(self, root: Path) -> None:
        self._root = root

    def names(self) -> list[str]:
        """Each child folder as `name/`, and its graph if it has one."""
        try:
            folders = [path for path in self._root.iterdir() if path.is_dir()]
        except FileNotFoundError:
            return []
        return [f"{path.name}/{GRAPH if (path / GRAPH).is_file() else ''}" for path in folders]

    def exists(self, name: str) -> bool:
        return (self._root / name).exists()

    def read(self, name: str) -> bytes:
        return (self._root / name).read_bytes()

    def write(self, name: str, content: bytes) -> None:
        write_atomically(self._root / name, content)

    def local(self, version: str) -> contextlib.AbstractContextManager[Path]:
        return contextlib.nullcontext(self._root / version)

    def stage(self, export: Path) -> None:
        # Content only: an export made in a private folder must still be readable by the server.
        staging = self._root / STAGING
        for name in _files_in(export):
            (staging / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(export / name, staging / name)
        for path in [*staging.rglob("*"), staging]:
            flush_to_disk(path)

    def publish(self, version: str) -> None:
        (self._root / STAGING).rename(self._root / version)
        try:
            flush_to_disk(self._root)
        except OSError:
            (self._root / version).rename(self._root / STAGING)
            raise

    def retire(self, version: str) -> None:
        self.delete(RETIRED)
        (self._root / version).rename(self._root / RETIRED)
        flush_to_disk(self._root)
        self.delete(RETIRED)

    def delete(self, name: str) -> None:
        if self.exists(name):
            shutil.rmtree(self._root / name)


class _Bucket:
    """An object store, through Beam. Only single files are atomic, so the graph marks a version."""

    def __init__(self, root: str) -> None:
        from apache_beam.io.filesystem import CompressionTypes
        from apache_beam.io.filesystems import FileSystems

        try:
            FileSystems.get_filesystem(root)
        except ValueError as error:
            raise InputError(f"serving.path: {error}") from None
        self._root = root
        self._files = FileSystems
        self._as_is = {"compression_type": CompressionTypes.UNCOMPRESSED}

    def names(self, folder: str = "") -> list[str]:
        """The files under a folder, relative to it."""
        prefix = f"{self._root}/{folder}".rstrip("/") + "/"
        [found] = self._files.match([f"{glob.escape(prefix)}**"])
        return sorted(file.path.removeprefix(prefix) for file in found.metadata_list)

    def exists(self, name: str) -> bool:
        return self._files.exists(f"{self._root}/{name}")

    def read(self, name: str) -> bytes:
        with self._files.open(f"{self._root}/{name}", **self._as_is) as file:
            return file.read()

    def write(self, name: str, content: bytes) -> None:
        with self._files.create(f"{self._root}/{name}", **self._as_is) as file:
            file.write(content)

    @contextlib.contextmanager
    def local(self, version: str) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(prefix="clicktide-") as scratch:
            folder = Path(scratch).resolve()
            for name in self.names(version):
                path = (folder / name).resolve()
                if name.endswith("/") or folder not in path.parents:
                    continue  # a folder marker, or a name that is no part of a SavedModel
                path.parent.mkdir(parents=True, exist_ok=True)
                source = self._files.open(f"{self._root}/{version}/{name}", **self._as_is)
                with source, path.open("wb") as target:
                    shutil.copyfileobj(source, target)
            yield folder

    def stage(self, export: Path) -> None:
        for name in _files_in(export):
            target = self._files.create(f"{self._root}/{STAGING}/{name}", **self._as_is)
            with target, (export / name).open("rb") as source:
                shutil.copyfileobj(source, target)

    def publish(self, version: str) -> None:
        """Move the files inside the store, which is much quicker than the upload was."""
        for names in ([name for name in self.names(STAGING) if name != GRAPH], [GRAPH]):
            self._files.rename(
                [f"{self._root}/{STAGING}/{name}" for name in names],
                [f"{self._root}/{version}/{name}" for name in names],
            )

    def retire(self, version: str) -> None:
        if self.exists(f"{version}/{GRAPH}"):
            self._files.delete([f"{self._root}/{version}/{GRAPH}"])
        self.delete(version)

    def delete(self, folder: str) -> None:
        self._files.delete([f"{self._root}/{folder}/{name}" for name in self.names(folder)])
