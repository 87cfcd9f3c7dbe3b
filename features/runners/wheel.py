"""Packs the running code for the workers. It needs no checkout, build tool or network."""

import base64
import hashlib
import importlib.metadata
import zipfile
from pathlib import Path

from clicktide.features.runners.storage import files_in

PARTS = ("schemas", "features", "models", "pipeline")
_WHEEL = "Wheel-Version: 1.0\nGenerator: clicktide\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def write_wheel(folder: Path) -> Path:
    installed = importlib.metadata.distribution("clicktide")
    stem = f"clicktide-{installed.version}"
    # In a checkout, the build's egg-info may be found before the installed dist-info.
    metadata = installed.read_text("METADATA") or installed.read_text("PKG-INFO") or ""
    description = {
        "METADATA": metadata,
        "WHEEL": _WHEEL,
        "entry_points.txt": installed.read_text("entry_points.txt") or "",
    }
    files = _code() | {f"{stem}.dist-info/{n}": text.encode() for n, text in description.items()}
    record = f"{stem}.dist-info/RECORD"
    lines = [f"{name},sha256={_digest(content)},{len(content)}" for name, content in files.items()]
    files[record] = "\n".join([*lines, f"{record},,\n"]).encode()

    path = folder / f"{stem}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as wheel:
        for name, content in files.items():
            wheel.writestr(name, content)
    return path


def _code() -> dict[str, bytes]:
    """The four parts lie side by side, in a checkout as in site-packages."""
    root = Path(__file__).parents[2]
    return {
        f"clicktide/{part}/{name}": (root / part / name).read_bytes()
        for part in PARTS
        for name in files_in(root / part)
        if "__pycache__" not in name
    }


def _digest(content: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
