"""`init` and `check`, which load no TensorFlow."""

from pathlib import Path

from clicktide.features.checkup import Checkup, check_logs
from clicktide.features.proposal import propose_config
from clicktide.schemas.config import ConfigLike, load_config
from clicktide.schemas.errors import InputError


def init(logs: Path | str, config: Path | str = "clicktide.yaml") -> Path:
    """Write a commented config for the files in a folder. It never replaces one."""
    path = Path(config)
    text = propose_config(Path(logs).resolve(), path.resolve())
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise InputError(f"{path} exists already. Name another file with --config.") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    return path


def check(config: ConfigLike) -> Checkup:
    """Validate a config and its logs, and say what was understood."""
    return check_logs(load_config(config))
