"""Turns any input file into one that DuckDB reads as it is: Parquet, or plain UTF-8 text."""

import codecs
import contextlib
import csv
import dataclasses
import functools
import io
import shutil
import urllib.parse
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath

import pyarrow as pa

from clicktide.features.reading.engine import Engine, first_line
from clicktide.features.reading.files import InputFile, format_of, is_data
from clicktide.schemas.errors import InputError
from clicktide.schemas.sources import Source

MAX_WORKBOOK_BYTES = 50 * 2**20
MAX_ZIP_RATIO = 1000
_DAMAGE = (OSError, EOFError, zipfile.BadZipFile, zlib.error, NotImplementedError, RuntimeError)


@dataclasses.dataclass(frozen=True)
class Staged:
    name: str
    """What messages call the file."""
    path: Path
    format: str

    @property
    def partitions(self) -> dict[str, str]:
        """The values in Hive's folder names, such as `day=2024-05-01`."""
        pairs = (part.split("=", 1) for part in PurePosixPath(self.name).parts[:-1] if "=" in part)
        return {key: urllib.parse.unquote(value) for key, value in pairs if key}


def stage(engine: Engine, file: InputFile, table: str, source: Source) -> list[Staged]:
    with reporting_damage(file.name):
        return list(_stage(engine, file.name, file.local(engine.new_folder()), table, source))


@contextlib.contextmanager
def reporting_damage(name: str) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise InputError(f"{name} cannot be read: {first_line(error)}") from None


def _stage(engine: Engine, name: str, path: Path, table: str, source: Source) -> Iterator[Staged]:
    with path.open("rb") as stream:
        start = stream.read(4)
    if not start:
        return
    told = format_of(name)
    kind = "parquet" if start == b"PAR1" else source.format or told
    if told == "zip" and start.startswith(b"PK"):
        for member, copy in unzip(engine, name, path):
            if format_of(member) == "zip":
                raise InputError(f"{name} holds another zip file, {member}. Unpack it first")
            yield from _stage(engine, f"{name}/{member}", copy, table, source)
    elif kind == "parquet":
        yield Staged(name, path, kind)
    elif kind == "xlsx":
        copy = engine.new_folder() / "sheet"
        _write_sheet(name, path, copy, table, source.sheet)
        yield Staged(name, copy, "csv")
    elif kind in ("csv", "json"):
        copy = engine.new_folder() / "text"
        compression = "gzip" if start.startswith(b"\x1f\x8b") else "detect"
        opened = functools.partial(pa.input_stream, path, compression)
        _write_text(name, opened, copy, table, source.encoding)
        yield Staged(name, copy, kind)
    else:
        raise InputError(
            f"{name} is not named as Parquet, CSV, JSON Lines or xlsx, or is damaged. "
            f"Set data.{table}.format, or narrow data.{table}.path to leave the file out"
        )


def unzip(engine: Engine, name: str, path: Path) -> Iterator[tuple[str, Path]]:
    with zipfile.ZipFile(path) as archive:
        members = [member for member in archive.infolist() if is_data(member.filename)]
        if sum(member.file_size for member in members) > MAX_ZIP_RATIO * path.stat().st_size:
            raise InputError(f"{name} unpacks to more than {MAX_ZIP_RATIO:,} times its size")
        for member in members:
            yield member.filename, Path(archive.extract(member, engine.new_folder()))


def _write_text(
    name: str, opened: Callable[[], pa.NativeFile], copy: Path, table: str, encoding: str | None
) -> None:
    with opened() as stream:
        utf16 = stream.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    encoding = "utf-16" if utf16 else encoding or "utf-8"
    try:
        with (
            io.TextIOWrapper(opened(), encoding) as text,
            copy.open("w", encoding="utf-8") as target,
        ):
            target.write(text.read(1).lstrip("\ufeff"))
            shutil.copyfileobj(text, target, 2**20)
    except UnicodeError as error:
        raise InputError(
            f"{name} is not {encoding} text ({error}). "
            f"Set data.{table}.encoding, such as cp1252 for a file saved on Western Windows"
        ) from None


def _write_sheet(name: str, path: Path, copy: Path, table: str, sheet: str | None) -> None:
    import openpyxl

    if path.stat().st_size > MAX_WORKBOOK_BYTES:
        raise InputError(f"{name}: a workbook may hold {MAX_WORKBOOK_BYTES >> 20} MiB. Use CSV")
    with path.open("rb") as stream, warnings.catch_warnings(action="ignore"):
        try:
            book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
            for page in book.worksheets:
                page.reset_dimensions()  # Some writers state them wrongly.
            pages = {page.title: page for page in book.worksheets if any(map(any, page.values))}
            if sheet not in pages and (sheet or len(pages) != 1):
                raise InputError(
                    f"{name} has data in the sheets {list(pages)}. Set data.{table}.sheet to one"
                )
            rows = list(pages[sheet or next(iter(pages))].values)
        except (KeyError, ValueError, SyntaxError) as error:
            raise InputError(f"{name} is not a readable workbook: {error}") from None
    width = max(map(len, rows))
    with copy.open("w", encoding="utf-8", newline="") as target:
        writer = csv.writer(target, lineterminator="\n", quoting=csv.QUOTE_ALL)
        writer.writerows((*row, *[None] * (width - len(row))) for row in rows)
