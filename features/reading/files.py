"""Which files a table's path names."""

import dataclasses
import glob
import hashlib
import json
import shutil
from pathlib import Path, PurePosixPath

from clicktide.schemas.config import Config
from clicktide.schemas.errors import InputError
from clicktide.schemas.sources import Source

FORMATS = {
    **dict.fromkeys((".parquet", ".pq", ".parq"), "parquet"),
    **dict.fromkeys((".csv", ".tsv", ".tab", ".psv", ".txt"), "csv"),
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), "json"),
    ".xlsx": "xlsx",
    ".zip": "zip",
}
_SIDE_FILES = (".crc", ".md5", ".sha256", ".md", ".tmp", ".part", ".yaml", ".yml")


@dataclasses.dataclass(frozen=True, order=True)
class InputFile:
    name: str
    """A local path, or a URL of a file system that Beam reads."""
    size: int
    modified: int
    """Unix nanoseconds."""

    def local(self, folder: Path) -> Path:
        """The file itself, or a copy of a remote one in `folder`."""
        if "://" not in self.name:
            return Path(self.name)
        from apache_beam.io.filesystem import CompressionTypes
        from apache_beam.io.filesystems import FileSystems

        copy = folder / PurePosixPath(self.name).name
        remote = FileSystems.open(self.name, compression_type=CompressionTypes.UNCOMPRESSED)
        with remote, copy.open("wb") as target:
            shutil.copyfileobj(remote, target)
        return copy


def format_of(name: str) -> str | None:
    """The format that a name such as `part-0.csv.gz` tells."""
    suffixes = reversed(PurePosixPath(name.lower()).suffixes)
    return next((FORMATS[suffix] for suffix in suffixes if suffix in FORMATS), None)


def is_data(relative: str) -> bool:
    """False for what writers leave beside data: `_SUCCESS`, checksums, unfinished parts."""
    parts = PurePosixPath(relative).parts
    hidden = any(part.startswith((".", "_", "~$")) and "=" not in part for part in parts)
    readme = relative.rpartition("/")[2].lower().startswith(("readme", "license"))
    return not (hidden or readme or relative.endswith(("/", *_SIDE_FILES)))


def list_files(table: str, source: Source) -> list[InputFile]:
    try:
        files = _remote(source.path) if "://" in source.path else _local(source.path)
    except (OSError, ValueError) as error:
        raise InputError(f"data.{table}: cannot list {source.path}: {error}") from None
    if not files:
        raise InputError(f"data.{table}: there is no file at {source.path}")
    return sorted(files)


def _local(pattern: str) -> list[InputFile]:
    # The part of the path that exists is no pattern, whatever characters it holds.
    whole = Path(pattern).absolute()
    root = next(path for path in (whole, *whole.parents) if path.exists())
    if whole.is_file():
        paths = {whole}
    else:
        rest = whole.relative_to(root)
        found = (
            name
            for below in (rest, rest / "**")
            for name in glob.glob(str(below), root_dir=root, recursive=True)  # noqa: PTH207
        )
        paths = {root / name for name in found if is_data(name) and (root / name).is_file()}
    return [InputFile(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in paths]


def _remote(pattern: str) -> list[InputFile]:
    from apache_beam.io.filesystems import FileSystems

    root = pattern.partition("*")[0].rpartition("/")[0]
    matches = FileSystems.match([pattern, pattern.rstrip("/") + "/**"])
    return list(
        {
            InputFile(file.path, file.size_in_bytes, int(file.last_updated_in_seconds * 1e9))
            for match in matches
            for file in match.metadata_list
            if file.path == pattern or is_data(file.path.removeprefix(root))
        }
    )


def input_fingerprint(config: Config) -> str:
    """A digest of every input file's name, size and time of change. It reads no content."""
    listing = {
        table: [dataclasses.astuple(file) for file in list_files(table, source)]
        for table, source in config.data.sources.items()
    }
    return hashlib.sha256(json.dumps(listing).encode()).hexdigest()
