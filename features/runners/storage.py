"""Copies files to and from any file system that Beam reads."""

import glob
import shutil
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from apache_beam.io.filesystem import CompressionTypes
from apache_beam.io.filesystems import FileSystems

TRANSFERS = 8
CHUNK_BYTES = 4 * 2**20
_AS_IS = {"compression_type": CompressionTypes.UNCOMPRESSED}


def files_in(folder: Path) -> list[str]:
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


def stored_in(location: str) -> list[str]:
    """The files under a location, relative to it."""
    [found] = FileSystems.match([f"{glob.escape(location)}/**"])
    names = (file.path.removeprefix(f"{location}/") for file in found.metadata_list)
    return sorted(name for name in names if name and not name.endswith("/"))


def upload(folder: Path, names: Iterable[str], location: str) -> None:
    def copy(name: str) -> None:
        with (
            (folder / name).open("rb") as source,
            FileSystems.create(f"{location}/{name}", **_AS_IS) as target,
        ):
            shutil.copyfileobj(source, target, CHUNK_BYTES)

    _for_each(copy, names)


def download(location: str, names: Iterable[str], folder: Path) -> None:
    def copy(name: str) -> None:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with (
            FileSystems.open(f"{location}/{name}", **_AS_IS) as source,
            (folder / name).open("wb") as target,
        ):
            shutil.copyfileobj(source, target, CHUNK_BYTES)

    _for_each(copy, names)


def touch(location: str) -> None:
    with FileSystems.create(location, **_AS_IS):
        pass


def remove(location: str) -> None:
    """Remove a folder with all that it holds, if there is one."""
    if not FileSystems.get_filesystem(location).has_dirs():
        if names := stored_in(location):
            FileSystems.delete([f"{location}/{name}" for name in names])
    elif FileSystems.exists(location):
        FileSystems.delete([location])


def _for_each(copy: Callable[[str], None], names: Iterable[str]) -> None:
    with ThreadPoolExecutor(TRANSFERS) as pool:
        list(pool.map(copy, names))
