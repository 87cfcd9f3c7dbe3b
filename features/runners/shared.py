"""One job's folder in the shared location. It holds user data, so it goes when the job ends."""

import contextlib
import logging
import re
import time
import uuid
from collections.abc import Iterator

from clicktide.features.runners import storage
from clicktide.schemas.base import DAY
from clicktide.schemas.errors import ClicktideError

JOBS = "clicktide-jobs"
ABANDONED_AFTER = 3 * DAY
_JOB_FOLDER = re.compile(r"((\d+)-[a-z-]+-[0-9a-f]{12})/")


@contextlib.contextmanager
def job_folder(shared: str, name: str) -> Iterator[str]:
    root = f"{shared.rstrip('/')}/{JOBS}"
    folder = f"{root}/{int(time.time())}-{name}-{uuid.uuid4().hex[:12]}"
    with explained(f"could not clean {root}"):
        _remove_abandoned(root)
    try:
        yield folder
    except BaseException:
        try:
            storage.remove(folder)
        except Exception:  # It must not hide the job's own failure.
            logging.exception("Could not remove %s, which may hold user data", folder)
        raise
    with explained(f"could not remove {folder}, which holds user data"):
        storage.remove(folder)


@contextlib.contextmanager
def explained(what: str) -> Iterator[None]:
    """Each file system's client raises errors of its own kind."""
    try:
        yield
    except Exception as error:
        cause = getattr(error, "strerror", None) or error
        raise ClicktideError(f"beam.shared: {what}: {cause}") from error


def _remove_abandoned(root: str) -> None:
    """What a killed run left. A younger folder may belong to another run that is still going."""
    matches = filter(None, map(_JOB_FOLDER.match, storage.stored_in(root)))
    for name in {match[1] for match in matches if int(match[2]) < time.time() - ABANDONED_AFTER}:
        storage.remove(f"{root}/{name}")
