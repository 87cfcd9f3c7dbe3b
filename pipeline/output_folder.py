"""The output folder: whose it is, who may write to it, and how files in it are replaced."""

import contextlib
import datetime
import fcntl
import glob
import json
import os
import socket
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from clicktide.schemas.base import HOUR
from clicktide.schemas.errors import InputError, LockedError

FORMAT_VERSION = 1
FORMAT_FILE = "format.json"
LOCK_FILE = ".lock"

_held_locks: set[BinaryIO] = set()


def _close_inherited_locks() -> None:
    """A forked worker shares its parent's flock, and would keep it after the parent is killed."""
    while _held_locks:
        _held_locks.pop().close()


os.register_at_fork(after_in_child=_close_inherited_locks)


def open_output(output: Path) -> None:
    """Create the output folder, or check that an existing one is ours and of a known format."""
    marker = output / FORMAT_FILE
    try:
        output.mkdir(parents=True, exist_ok=True)
        names = sorted(path.name for path in output.iterdir())
        if FORMAT_FILE in names:
            _check_format(marker)
            return
        # A fresh volume has lost+found, and a first run that was killed may have left a draft.
        foreign = [n for n in names if n != "lost+found" and not n.startswith(f".{FORMAT_FILE}.")]
        if foreign:
            raise InputError(
                f"{output} holds files that clicktide did not write, such as {foreign[0]!r}. "
                "Runs delete files in their output folder, so set `output` to a new or empty one"
            )
        write_atomically(marker, json.dumps({"product": "clicktide", "version": FORMAT_VERSION}))
    except OSError as error:
        raise InputError(f"{output} cannot be the output folder: {error.strerror}") from None


def _check_format(marker: Path) -> None:
    try:
        content = json.loads(marker.read_bytes())
    except ValueError:
        content = None
    match content:
        case {"product": "clicktide", "version": int(version)}:
            if version > FORMAT_VERSION:
                raise InputError(
                    f"{marker.parent} has format {version}, and this clicktide reads format "
                    f"{FORMAT_VERSION}. Upgrade clicktide, or set `output` to a new folder"
                )
        case _:
            raise InputError(f"{marker} was not written by clicktide. Set `output` to a new folder")


@contextlib.contextmanager
def lock(output: Path) -> Iterator[None]:
    """Open the output folder and hold it alone. The system frees it however the process ends."""
    open_output(output)
    with (output / LOCK_FILE).open("a+b", buffering=0) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            file.seek(0)
            holder = file.read(200).decode(errors="replace") or "it has only just started"
            raise LockedError(f"another run holds {output}: {holder}") from None
        _held_locks.add(file)
        try:
            now = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
            # On a full disk the run must still get the lock, since it may be the one to free space.
            with contextlib.suppress(OSError):
                file.truncate(0)
                file.write(f"process {os.getpid()} on {socket.gethostname()}, since {now}".encode())
            yield
        finally:
            _held_locks.discard(file)


def write_atomically(path: Path, data: bytes | str) -> None:
    """Replace a file so that readers, and a restart after a crash, see the old or the new one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}.draft")
    try:
        draft.write_bytes(data.encode() if isinstance(data, str) else data)
        flush_to_disk(draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    flush_to_disk(path.parent)
    for abandoned in path.parent.glob(f".{glob.escape(path.name)}.*.draft"):
        with contextlib.suppress(FileNotFoundError):
            if abandoned.stat().st_mtime < time.time() - HOUR:
                abandoned.unlink()


def flush_to_disk(path: Path) -> None:
    """Make a file's content, or a folder's list of names, survive a power cut."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
