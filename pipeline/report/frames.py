"""The report's JSON file, and its tables as pandas frames. Nothing here loads TensorFlow."""

import contextlib
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import BaseModel, ValidationError

from clicktide.schemas.errors import InputError
from clicktide.schemas.results import RunResult

REPORT_JSON = "report.json"
_VERDICT = ("pushed", "refreshed", "override", "reasons", "metrics")
Frames = dict[str, pd.DataFrame]


class Table(BaseModel):
    columns: list[str]
    data: list[list[Any]]
    """NaN is written as null."""

    @classmethod
    def of(cls, frame: pd.DataFrame) -> "Table":
        return cls(columns=list(frame.columns), data=frame.astype(object).to_numpy().tolist())


class Report(BaseModel):
    result: RunResult
    tables: dict[str, Table]


class _Tables(BaseModel):
    tables: dict[str, Table]


class _Result(BaseModel):
    result: dict[str, Any]


def load_frames(folder: Path | str) -> Frames:
    """Every table of the report in `<output>/reports/<run id>`."""
    path = Path(folder) / REPORT_JSON
    try:
        report = _Tables.model_validate_json(path.read_bytes())
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except ValidationError as error:
        raise InputError(f"{path} is not a report: {error.errors()[0]['msg']}") from None
    return {
        name: pd.DataFrame(table.data, columns=table.columns)
        for name, table in report.tables.items()
    }


def load_runs(reports: Path) -> dict[str, RunResult]:
    """The verdicts and metrics of each run, by its folder's name. A damaged report is skipped."""
    runs = {}
    for path in reports.glob(f"*/{REPORT_JSON}"):
        with contextlib.suppress(OSError, ValidationError):
            result = _Result.model_validate_json(path.read_bytes()).result
            models = {
                name: {key: model[key] for key in model if key in _VERDICT}
                for name, model in result.get("models", {}).items()
            }
            kept = {key: result[key] for key in ("exit_code", "window") if key in result}
            runs[path.parent.name] = RunResult.model_validate({**kept, "models": models})
    return runs
