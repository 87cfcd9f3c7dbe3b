"""What is live, and why."""

import datetime
from pathlib import Path

from pydantic import BaseModel

from clicktide.pipeline.data_gate.gate import refused_days
from clicktide.pipeline.job import Places, load
from clicktide.pipeline.live import earlier_weights, versions
from clicktide.pipeline.report.frames import REPORT_JSON, Report
from clicktide.schemas.config import ConfigLike, load_config
from clicktide.schemas.errors import InputError


class LiveModel(BaseModel):
    version: int
    path: str
    why: str
    trained_through: datetime.date
    snapshot_time: datetime.datetime
    metrics: dict[str, float | int | None]
    versions: list[int]
    rollback_to: int | None


class Status(BaseModel):
    models: dict[str, LiveModel | None]
    quarantine: dict[datetime.date, list[str]]
    last_run: str | None = None
    last_exit_code: int | None = None
    last_summary: str | None = None
    report: str | None = None

    def render(self) -> str:
        lines = []
        for name, live in self.models.items():
            if live is None:
                lines.append(f"{name}: nothing is live")
                continue
            lines += [
                f"{name}: version {live.version}. {live.why}",
                f"  {headline(live.metrics)}",
                f"  trained through {live.trained_through}, "
                f"snapshot of {live.snapshot_time:%Y-%m-%d %H:%M} UTC",
                f"  a rollback would restore {live.rollback_to or 'nothing'}",
            ]
        lines += [f"In quarantine: {day}. {' '.join(why)}" for day, why in self.quarantine.items()]
        if self.last_run:
            lines += [f"Last run, {self.last_run}: {self.last_summary}", f"Report: {self.report}"]
        return "\n".join(lines)


def headline(metrics: dict[str, float | int | None]) -> str:
    shown = ("auc", "logloss", "recall@10", "ndcg@10")
    figures = [f"{name} {metrics[name]:.4f}" for name in shown if metrics.get(name) is not None]
    return f"{', '.join(figures)} on {metrics.get('examples') or 0:,.0f} held-out rows"


def status(config: ConfigLike) -> Status:
    """Takes no lock, so it answers during a run too."""
    config = load_config(config)
    places = Places(config.output)
    answer = Status(
        models=dict.fromkeys(config.models),
        quarantine={
            verdict.day: [check.reason for check in verdict.checks if not check.passed]
            for verdict in refused_days(places.ledger)
        },
    )
    for name in config.models:
        if found := versions(config, name):
            live, earlier = found[0], earlier_weights(found)
            answer.models[name] = LiveModel(
                version=live.number,
                path=live.path,
                why=live.card.why,
                trained_through=live.card.trained_through,
                snapshot_time=datetime.datetime.fromtimestamp(
                    live.card.snapshot_time, datetime.UTC
                ),
                metrics=live.card.metrics,
                versions=[version.number for version in found],
                rollback_to=earlier.number if earlier else None,
            )
    if reports := sorted(places.reports.glob(f"*/{REPORT_JSON}")):
        last = load(Report, reports[-1]).result
        answer.last_run, answer.last_exit_code = last.run_id, last.exit_code
        answer.last_summary, answer.report = last.summary, str(reports[-1].with_suffix(".html"))
    return answer


def report(config: ConfigLike) -> Path:
    """The newest run's report."""
    config = load_config(config)
    if pages := sorted(Places(config.output).reports.glob("*/report.html")):
        return pages[-1]
    raise InputError(f"{config.output} has no report yet. Use `clicktide run` first.")
