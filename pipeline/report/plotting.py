"""Building blocks of the charts, as Plotly's JSON.

Plotly reads markup in its text, so names from the logs go in a chart's title, which the page
draws itself, and never into a trace.
"""

from collections.abc import Iterable
from typing import Any

import pandas as pd
from pydantic import BaseModel

from clicktide.pipeline.report.wording import label

Trace = dict[str, Any]
BLUE, ORANGE, PURPLE = "#1f62c9", "#d9822b", "#8a5bc7"
GREY, INK, RED = "#8a94a3", "#1b2430", "#c22f2f"
COLOURS = {"candidate": BLUE, "live": ORANGE, "popularity": GREY, "baseline_score": PURPLE}
_AXIS = {
    "gridcolor": "#edf0f4",
    "zeroline": False,
    "automargin": True,
    "fixedrange": True,
    "ticklabelstandoff": 4,
}


class Chart(BaseModel):
    title: str
    legend: dict[str, str]
    data: list[Trace]
    layout: dict[str, Any]


def chart(title: str, traces: Iterable[Trace], height: int = 240, **layout: Any) -> Chart:
    """`layout` takes Plotly's keys. Axes get the shared style."""
    axes = {name: _AXIS | layout.pop(name, {}) for name in ("xaxis", "yaxis")}
    data = [trace for trace in traces if not pd.isna(trace["y"]).all()]
    style = {
        "height": height,
        "margin": {"l": 8, "r": 12, "t": 8, "b": 8},
        "font": {"family": "system-ui, sans-serif", "size": 12, "color": "#566173"},
        "showlegend": False,
    }
    legend = {trace["name"]: trace["marker"]["color"] for trace in data if trace["name"]}
    # Plotly paints later traces over earlier ones, and the first matters most.
    return Chart(title=title, legend=legend, data=data[::-1], layout=style | axes | layout)


def axis(title: str, **settings: Any) -> dict[str, Any]:
    return {"title": {"text": title, "standoff": 8, "font": {"size": 12}}, **settings}


def line(name: str, colour: str, x: pd.Series, y: pd.Series, **settings: Any) -> Trace:
    return {
        "type": "scatter",
        "mode": "lines+markers" if len(x) <= 40 else "lines",
        "name": name,
        "x": x.tolist(),
        "y": y.tolist(),
        "line": {"color": colour, "width": 2},
        "marker": {"color": colour, "size": 6},
        "cliponaxis": False,
        **settings,
    }


def scorer_line(scorer: str, x: pd.Series, y: pd.Series, **settings: Any) -> Trace:
    return line(label(scorer), COLOURS[scorer], x, y, **settings)


def refused(x: pd.Series, y: pd.Series) -> Trace:
    marker = {"color": RED, "size": 10, "symbol": "x"}
    return line("", RED, x, y, mode="markers", marker=marker)


def error_bars(frame: pd.DataFrame, column: str) -> dict[str, Any]:
    """From the columns `<column>_low` and `<column>_high`."""
    value, low, high = (frame[column + end].astype(float) for end in ("", "_low", "_high"))
    above, below = (high - value).tolist(), (value - low).tolist()
    return {"array": above, "arrayminus": below, "thickness": 1.2, "width": 3}
