"""What an export must pass before it is pushed."""

import subprocess
import sys
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from clicktide.models.serving import session

_background = ThreadPoolExecutor(max_workers=1)
_started: dict[Path, Future[str | None]] = {}


def start_load_check(export: Path) -> None:
    """Have `load_failure` worked out while this process does other things."""
    _started[export] = _background.submit(_replay, export)


def load_failure(export: Path) -> str | None:
    """Why a fresh process, without this package, cannot load the export and replay its warm-up."""
    return _started.pop(export).result() if export in _started else _replay(export)


def _replay(export: Path) -> str | None:
    command = [sys.executable, "-I", session.__file__, str(export)]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode == 0:
        return None
    print(done.stderr, file=sys.stderr)
    return (done.stderr.strip().splitlines() or [f"exit code {done.returncode}"])[-1]


def breaking_changes(live: bytes, candidate: bytes) -> list[str]:
    """What would fail for today's callers, given both `saved_model.pb` files."""
    old, new = (SavedModel.FromString(pb).meta_graphs[0].signature_def for pb in (live, candidate))
    changes = []
    for name in sorted(name for name in old if not name.startswith("__")):
        if name not in new:
            changes.append(f"{name} is gone")
            continue
        changes += [
            f"{name} needs a new input, {key}"
            for key in sorted({*new[name].inputs} - {*old[name].inputs})
        ]
        for side in ("inputs", "outputs"):
            now = getattr(new[name], side)
            for key, was in sorted(getattr(old[name], side).items()):
                if key not in now:
                    changes.append(f"{name} no longer has {key}")
                elif (was.dtype, len(was.tensor_shape.dim)) != (
                    now[key].dtype,
                    len(now[key].tensor_shape.dim),
                ):
                    changes.append(f"{name} has changed the type or shape of {key}")
    return changes
