"""The DuckDB connection that reads the logs, and the quoting of what goes into its queries."""

import contextlib
import glob
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import duckdb

from clicktide.schemas.errors import ClicktideError, InputError

MEMORY_LIMIT = "1200MB"
MAX_THREADS = 8
"""Every thread holds buffers of its own inside the memory limit."""


class Engine:
    """A bounded, offline database with a scratch folder. Times without a zone are in `timezone`."""

    def __init__(self, scratch: Path, timezone: str) -> None:
        self.scratch = scratch
        self.timezone = timezone
        self.connection = duckdb.connect(
            config={
                "memory_limit": MEMORY_LIMIT,
                "temp_directory": str(scratch / "spill"),
                "autoinstall_known_extensions": False,
                "autoload_known_extensions": False,
                "preserve_insertion_order": False,
                "python_enable_replacements": False,
            }
        )
        (threads,) = self.one("SELECT current_setting('threads')")
        self.run(f"SET threads = {min(threads, MAX_THREADS)}")
        self.run("SET enable_progress_bar = false")
        self.run(f"SET TimeZone = {literal(timezone)}")

    def run(self, query: str) -> list[tuple[Any, ...]]:
        return self.connection.execute(query).fetchall()

    def one(self, query: str) -> tuple[Any, ...]:
        return self.run(query)[0]

    def types(self, query: str) -> dict[str, str]:
        """The columns that a query would give."""
        return {row[0]: row[1] for row in self.run(f"DESCRIBE {query}")}

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))


@contextlib.contextmanager
def open_engine(parent: Path | None = None, timezone: str = "UTC") -> Iterator[Engine]:
    """An engine whose scratch folder lies in `parent` and goes with it."""
    with tempfile.TemporaryDirectory(prefix=".reading-", dir=parent) as scratch:
        engine = Engine(Path(scratch), timezone)
        with engine.connection:
            yield engine


@contextlib.contextmanager
def blaming(subject: str) -> Iterator[None]:
    """Report a failed query as a fault of the input that `subject` names."""
    try:
        yield
    except (duckdb.OutOfMemoryException, duckdb.IOException) as error:
        raise ClicktideError(f"{subject}: {first_line(error)}") from None
    except duckdb.Error as error:
        raise InputError(f"{subject}: {first_line(error)}") from None


def first_line(error: Exception) -> str:
    return str(error).partition("\n")[0][:300]


def literal(text: object) -> str:
    return "'" + str(text).replace("'", "''") + "'"


def literals(texts: Iterable[object]) -> str:
    return ", ".join(map(literal, texts))


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def file_list(*paths: Path) -> str:
    """Paths for a DuckDB reader, which would take them for patterns."""
    return f"[{literals(glob.escape(str(path)) for path in paths)}]"


def read_parquet(path: Path) -> str:
    return f"read_parquet({file_list(path)}, hive_partitioning = false)"
