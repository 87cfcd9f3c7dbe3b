"""Writes a run's report and the index of all runs."""

import base64
import functools
import gzip
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd
import pydantic_core
import yaml
from markupsafe import Markup
from plotly.offline import get_plotlyjs

from clicktide.pipeline.evaluation.view import Evaluation
from clicktide.pipeline.output_folder import write_atomically
from clicktide.pipeline.report import wording
from clicktide.pipeline.report.charts import build_charts, history_charts
from clicktide.pipeline.report.frames import REPORT_JSON, Report, Table, load_runs
from clicktide.pipeline.report.tables import SCORERS, build_tables, history
from clicktide.schemas.errors import InputError
from clicktide.schemas.results import RunResult


def write_report(result: RunResult, folder: Path) -> Path:
    """Write report.html and report.json into `<output>/reports/<run id>`. Returns the page."""
    page = folder / "report.html"
    evaluations, notes = _load_evaluations(result)
    changes = {"report": str(page), "notes": notes, "config": _without_filters(result.config)}
    result = result.model_copy(update=changes)
    runs = load_runs(folder.parent) | {folder.name: result}
    earlier = {run_id: run for run_id, run in runs.items() if run_id <= folder.name}
    tables = build_tables(result, evaluations, earlier)
    rate = "share of positives" if result.sampled_negatives else "click rate"
    html = _render(
        "report.html",
        result=result,
        evaluations=evaluations,
        tables=tables,
        metrics=_by_key(tables["metrics"]),
        slices={name: _slice_table(rows) for name, rows in tables["slices"].groupby("model")},
        charts=build_charts(tables, rate),
        config=yaml.safe_dump(result.model_dump(mode="json")["config"], sort_keys=False),
    )
    report = Report(result=result, tables={name: Table.of(frame) for name, frame in tables.items()})
    write_atomically(page, html)
    write_atomically(folder / REPORT_JSON, report.model_dump_json())
    _write_index(folder.parent, runs)
    return page


def write_index(reports: Path) -> Path:
    """Rewrite `<output>/reports/index.html`, as is needed once old reports have been removed."""
    return _write_index(reports, load_runs(reports))


def _write_index(reports: Path, runs: dict[str, RunResult]) -> Path:
    charts = list(history_charts(history(runs)))
    html = _render(
        "index.html", runs=sorted(runs.items(), reverse=True), charts={"history": charts}
    )
    write_atomically(reports / "index.html", html)
    return reports / "index.html"


def _load_evaluations(result: RunResult) -> tuple[dict[str, Evaluation], list[str]]:
    evaluations, notes = {}, list(result.notes)
    for name, model in result.models.items():
        if model.evaluation:
            # Imported here so that a run without evaluations reports without loading TensorFlow.
            from clicktide.pipeline.evaluation.analysis import load_evaluation

            try:
                evaluations[name] = load_evaluation(model.evaluation)
            except InputError as error:
                notes.append(f"{error}, so {name.upper()}'s metrics and slices are missing here.")
    return evaluations, notes


def _without_filters(config: dict[str, Any]) -> dict[str, Any]:
    """A table's `where` often lists user ids, such as those of bots and staff."""
    hidden = {"where": "(hidden, as a filter can name users)"}
    data = {
        name: source | hidden if isinstance(source, dict) and source.get("where") else source
        for name, source in config.get("data", {}).items()
    }
    return config | {"data": data} if data else config


def _by_key(metrics: pd.DataFrame) -> dict[tuple[str, str, str], Any]:
    return {(row.model, row.metric, row.scorer): row for row in metrics.itertuples()}


def _slice_table(rows: pd.DataFrame) -> dict[str, Any]:
    """What the page's script needs to draw one model's slices."""
    shown = rows.assign(dimension=rows.dimension.map(wording.label))
    shown = shown.dropna(axis="columns", how="all").round(4)
    scorers = [scorer for scorer in (*SCORERS, "calibration") if scorer in shown]
    return {
        "scorers": {scorer: wording.label(scorer) for scorer in scorers},
        **dict(Table.of(shown)),
    }


def _render(template: str, **values: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"label": wording.label, "number": wording.number, "json": _json}
    environment.filters["whole"] = "{:,.0f}".format
    environment.globals |= {"wording": wording, "SCORERS": SCORERS, "plotly": _packed_plotly}
    return environment.get_template(template).render(values)


def _json(value: Any) -> Markup:
    """JSON that cannot end the script element that holds it."""
    text = pydantic_core.to_json(value, inf_nan_mode="null").decode()
    return Markup(text.replace("<", "\\u003c"))


@functools.cache
def _packed_plotly() -> str:
    """Plotly's script is 4.7 MB. Packed like this it is under 2 MB, and the browser unpacks it."""
    return base64.b64encode(gzip.compress(get_plotlyjs().encode(), 6, mtime=0)).decode()
