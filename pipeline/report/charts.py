"""The report's charts, each drawn from its tables."""

from collections.abc import Iterator

import pandas as pd

from clicktide.pipeline.evaluation.slices import DISCOUNTS, STATES
from clicktide.pipeline.evaluation.view import CUTOFFS
from clicktide.pipeline.report.frames import Frames
from clicktide.pipeline.report.plotting import (
    BLUE,
    COLOURS,
    GREY,
    INK,
    ORANGE,
    Chart,
    axis,
    chart,
    error_bars,
    line,
    refused,
    scorer_line,
)
from clicktide.pipeline.report.wording import HEADLINE, label
from clicktide.schemas.base import DAY

_SMALL = 150
_DATES = {"type": "date", "tickformat": "%b %-d", "hoverformat": "%Y-%m-%d", "nticks": 5}
_RATE = {"tickformat": ".3~%", "rangemode": "tozero"}


def build_charts(tables: Frames, rate: str) -> dict[str, list[Chart]]:
    """The charts of each part of the page. `rate` names what the ranker predicts."""
    parts = {
        "cutoffs": _cutoffs(tables["metrics"]),
        "slices": _ordered_slices(tables["slices"]),
        "training": [*_calibration(tables["calibration"], rate), *_curves(tables["curves"])],
        "price_changes": _price_changes(tables["price_changes"], rate),
        "timelines": _timelines(tables["timelines"]),
        "days": _days(tables["days"]),
        "history": history_charts(tables["history"]),
    }
    return {name: [drawn for drawn in charts if drawn.data] for name, charts in parts.items()}


def history_charts(history: pd.DataFrame) -> Iterator[Chart]:
    """Runs are placed by their order, since several may share a day."""
    runs = {run_id: place for place, run_id in enumerate(history.run_id.unique(), 1)}
    history = history.assign(place=history.run_id.map(runs) - len(runs)).dropna()
    for model, metrics in HEADLINE.items():
        for metric in metrics:
            rows = history[(history.model == model) & (history.metric == metric)]
            if len(rows) > 1:
                failed = rows[~rows.pushed]
                yield chart(
                    f"{model.upper()} {label(metric)}",
                    [refused(failed.place, failed.value), line("", BLUE, rows.place, rows.value)],
                    _SMALL,
                    xaxis=axis("Evaluations before the latest", dtick=1 + len(runs) // 8),
                )


def _cutoffs(metrics: pd.DataFrame) -> Iterator[Chart]:
    for name in ("recall", "ndcg"):
        rows = metrics[metrics.metric.isin([f"{name}@{k}" for k in CUTOFFS])]
        traces = [
            scorer_line(scorer, part.metric.str.split("@").str[1].astype(int), part.value)
            for scorer in COLOURS
            if len(part := rows[rows.scorer == scorer])
        ]
        yield chart(label(f"{name}@K"), traces, xaxis=axis("K"), yaxis={"rangemode": "tozero"})


def _ordered_slices(slices: pd.DataFrame) -> Iterator[Chart]:
    for dimension, names, title in (
        ("price_states", STATES, "AUC by number of price states"),
        ("discount", DISCOUNTS, "AUC by discount depth"),
    ):
        rows = slices[(slices.dimension == dimension) & (slices.caveat == "")].set_index("slice")
        rows = rows.loc[[name for name in names if name in rows.index]].reset_index()
        if len(rows) > 1:
            bars = {"candidate": {"error_y": error_bars(rows, "candidate")}}
            traces = [scorer_line(s, rows["slice"], rows[s], **bars.get(s, {})) for s in COLOURS]
            yield chart(title, traces, xaxis={"type": "category"})


def _calibration(bins: pd.DataFrame, rate: str) -> Iterator[Chart]:
    if len(bins):
        ends = pd.Series([0, bins.predicted.max()])
        dotted = {"color": GREY, "dash": "dot", "width": 1}
        traces = [
            *(scorer_line(s, rows.predicted, rows.observed) for s, rows in bins.groupby("scorer")),
            line("Perfect", GREY, ends, ends, mode="lines", line=dotted),
        ]
        predicted, observed = (
            axis(f"{side} {rate}", **_RATE) for side in ("Predicted", "Observed")
        )
        yield chart("CAEN calibration", traces, xaxis=predicted, yaxis=observed)


def _curves(curves: pd.DataFrame) -> Iterator[Chart]:
    for model, rows in curves.groupby("model"):
        checked = rows.dropna(subset="validation_loss")
        traces = [
            line("Training", BLUE, rows.examples, rows.loss),
            line("Validation", ORANGE, checked.examples, checked.validation_loss),
        ]
        yield chart(f"{str(model).upper()} loss", traces, xaxis=axis("Examples seen"))


def _price_changes(changes: pd.DataFrame, rate: str) -> Iterator[Chart]:
    for change, rows in changes.groupby("change"):
        bars = error_bars(rows, "observed")
        traces = [
            line("Observed", INK, rows.moment, rows.observed, mode="markers", error_y=bars),
            *(scorer_line(scorer, rows.moment, rows[scorer]) for scorer in ("candidate", "live")),
        ]
        yield chart(f"Around a price {change}", traces, yaxis=axis(label(rate), **_RATE))


def _timelines(timelines: pd.DataFrame) -> Iterator[Chart]:
    """The price as steps, over a bar of attention as wide as each state lasted."""
    for (item, now), states in timelines.groupby(["item_id", "timestamp"], sort=False):
        states = states.sort_values("start")
        starts = ((states.start - now) / DAY).tolist()
        last = max(0, starts[-1] - 0.04 * min(starts[0], -1))  # a state just opened stays visible
        edges = pd.Series([*starts, last])
        attention = {
            "type": "bar",
            "name": "Attention",
            "x": starts,
            "y": states.attention.tolist(),
            "width": edges.diff().iloc[1:].tolist(),
            "offset": 0,
            "marker": {"color": "#bcd3f5", "line": {"color": "white", "width": 1}},
            "customdata": states.users.tolist(),
            "hovertemplate": "%{y:.0%} of attention, %{customdata} users<extra></extra>",
        }
        prices = pd.concat([states.price, states.price.tail(1)])
        steps = {"color": INK, "shape": "hv", "width": 2}
        yield chart(
            f"Item {item}",
            [attention, line("Price", INK, edges, prices, mode="lines", line=steps, yaxis="y2")],
            200,
            xaxis=axis("Days from the evaluation"),
            yaxis=_RATE | {"side": "right", "showgrid": False},
            yaxis2={
                "overlaying": "y",
                "showgrid": False,
                "automargin": True,
                "fixedrange": True,
                "tickmode": "auto",
            },
        )


def _days(days: pd.DataFrame) -> Iterator[Chart]:
    """A measure that is 0 on every day gets no chart. The page lists those."""
    for measure, rows in days.groupby("measure", sort=False):
        if not rows.value.any():
            continue
        bad = rows[~rows.accepted]
        traces = [refused(bad.day, bad.value), line("", BLUE, rows.day, rows.value)]
        dates = _DATES | ({"dtick": 1000 * DAY} if len(rows) < 6 else {})
        yield chart(label(str(measure)), traces, _SMALL, xaxis=dates, yaxis={"rangemode": "tozero"})
