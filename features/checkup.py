"""`clicktide check`: reads the logs as a run would, and says what it understood."""

import datetime
import math

from pydantic import BaseModel, Field

from clicktide.features.reading import read_logs
from clicktide.features.reading.engine import Engine, open_engine, read_parquet
from clicktide.features.reading.fields import EVENT_TABLES
from clicktide.features.reading.matching import IdMatch
from clicktide.schemas.base import DAY
from clicktide.schemas.config import Config
from clicktide.schemas.results import Rows

FIXED_SECONDS = 45
ROWS_PER_SECOND = 8_000
DISK_BYTES_PER_ROW = 500


class Events(BaseModel):
    """An event table's extent. Days are in the config's time zone."""

    first_day: datetime.date
    last_day: datetime.date
    users: int
    items: int
    anonymous_share: float

    @property
    def days(self) -> int:
        return (self.last_day - self.first_day).days + 1


class Estimate(BaseModel):
    """A rough size of the first run."""

    rows: int
    seconds: int
    disk_bytes: int


class Checkup(BaseModel):
    rows: dict[str, Rows]
    columns: dict[str, dict[str, str]]
    events: dict[str, Events]
    click_rate: float | None = None
    price_changes_per_item: float | None = None
    matches: list[IdMatch] = Field(default_factory=list)
    notes: list[str] = Field(default_factory=list)
    estimate: Estimate

    def render(self) -> str:
        """Plain text for a terminal."""
        lines = [line for table in self.rows for line in self._table_lines(table)]
        if self.matches:
            lines += ["Ids", *(f"  {match}" for match in self.matches)]
        if self.notes:
            lines += ["Notes", *(f"  {note}" for note in self.notes)]
        lines.append(
            f"A run works on {self.estimate.rows:,} rows. Expect about "
            f"{math.ceil(self.estimate.seconds / 60):,} min and "
            f"{math.ceil(self.estimate.disk_bytes / 1e6):,} MB of disk."
        )
        # A column's name must not steer the terminal.
        return "\n".join("".join(c if c.isprintable() else "?" for c in line) for line in lines)

    def _table_lines(self, table: str) -> list[str]:
        rows = self.rows[table]
        columns = (
            ours if ours == theirs else f"{ours} = {theirs}"
            for ours, theirs in self.columns[table].items()
        )
        lines = [f"columns: {', '.join(columns)}"]
        if events := self.events.get(table):
            lines += [
                f"{events.first_day} to {events.last_day} ({events.days:,} days)",
                f"{events.users:,} users, {events.items:,} items, "
                f"{events.anonymous_share:.1%} of rows anonymous",
            ]
        if table == "impressions" and self.click_rate is not None:
            lines.append(f"click rate {self.click_rate:.2%}")
        if table == "prices" and self.price_changes_per_item is not None:
            lines.append(f"{self.price_changes_per_item:.1f} price changes per item")
        lines += [f"{count:,} rejected: {reason}" for reason, count in rows.reasons.items()]
        head = f"{table}: {rows.read:,} rows read, {rows.used:,} used, {rows.rejected:,} rejected"
        return [head, *(f"  {line}" for line in lines)]


def check_logs(config: Config) -> Checkup:
    """Raises `InputError` wherever a run would on reading. Writes nothing to the output folder."""
    with open_engine() as engine:
        logs = read_logs(config, engine.new_folder())
        for table in (*EVENT_TABLES, "prices"):
            path = logs.folder / f"{table}.parquet"
            engine.run(f"CREATE VIEW {table} AS FROM {read_parquet(path)}")
        events = {table: found for table in EVENT_TABLES if (found := _events(engine, table))}
        (click_rate,) = engine.one("SELECT avg(clicked) FROM impressions")
        (changes,) = engine.one("""
            SELECT count(*) FILTER (price <> before) / nullif(count(DISTINCT item_id), 0)
            FROM (SELECT *, lag(price) OVER (PARTITION BY item_id ORDER BY timestamp) AS before
                FROM prices)""")
        estimate = _estimate(engine, config, next(iter(events)))
    return Checkup(
        rows=logs.rows,
        columns=logs.columns,
        events=events,
        click_rate=click_rate,
        price_changes_per_item=changes,
        matches=logs.matches,
        notes=logs.notes + _warnings(config, events, click_rate),
        estimate=estimate,
    )


def _events(engine: Engine, table: str) -> Events | None:
    found = engine.one(f"""
        SELECT DATE '1970-01-01' + min(day), DATE '1970-01-01' + max(day), count(DISTINCT user_id),
            count(DISTINCT item_id), avg((user_id IS NULL)::INT) FROM {table}""")
    return Events(**dict(zip(Events.model_fields, found, strict=True))) if found[0] else None


def _estimate(engine: Engine, config: Config, labelled: str) -> Estimate:
    days = (config.split.train + config.split.eval) // DAY
    window = f"day > (SELECT max(day) FROM {labelled}) - {days}"
    shown, done = (engine.one(f"SELECT count(*) FROM {t} WHERE {window}")[0] for t in EVENT_TABLES)
    rows = shown + done
    if not shown and "caen" in config.models:
        rows += done * config.features.sampled_negatives
    return Estimate(
        rows=rows,
        seconds=FIXED_SECONDS + rows // ROWS_PER_SECOND,
        disk_bytes=rows * DISK_BYTES_PER_ROW,
    )


def _warnings(config: Config, events: dict[str, Events], click_rate: float | None) -> list[str]:
    table, extent = next(iter(events.items()))
    warnings = []
    held_back = (config.split.eval + config.split.history_only) // DAY
    if extent.days <= held_back:
        warnings.append(
            f"The {table} span {extent.days} days, and split.eval and split.history_only take "
            f"{held_back}. No day is left to train on."
        )
    if click_rate in (0, 1):
        warnings.append(f"Every impression has clicked = {click_rate:.0f}. A ranker needs both.")
    if click_rate is None:
        warnings.append(
            "With no impressions, negatives are sampled and scores are not click rates."
        )
    return warnings
