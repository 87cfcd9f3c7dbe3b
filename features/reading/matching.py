"""Checks that the tables speak of the same items and users."""

from pathlib import Path

from pydantic import BaseModel

from clicktide.features.reading.engine import Engine, read_parquet
from clicktide.schemas.config import Config
from clicktide.schemas.errors import InputError

_TABLES_WITH = {
    "item_id": ("impressions", "interactions", "prices", "items"),
    "user_id": ("impressions", "interactions", "users"),
}
_NOTED_BELOW = 0.5


class IdMatch(BaseModel):
    """How many of the events' distinct ids another table has."""

    column: str
    events: str
    other: str
    ids: int
    found: int

    @property
    def share(self) -> float:
        return self.found / self.ids

    def __str__(self) -> str:
        return f"{self.share:.1%} of the {self.column} values in {self.events} are in {self.other}"


def match_ids(engine: Engine, config: Config, folder: Path) -> tuple[list[IdMatch], list[str]]:
    """The matches, and notes on poor ones. Raises where two tables have next to no id in common."""
    matches, notes = [], []
    for column, tables in _TABLES_WITH.items():
        sizes = {}
        for table in tables:
            (sizes[table],) = engine.one(f"""
                CREATE OR REPLACE TABLE ids_{table} AS SELECT DISTINCT {column} AS id
                FROM {read_parquet(folder / f"{table}.parquet")} WHERE id IS NOT NULL""")
        events = "impressions" if sizes["impressions"] else "interactions"
        for other in tables[tables.index(events) + 1 :]:
            if not (sizes[events] and sizes[other]):
                continue
            found, ours, theirs, respelled = _compare(engine, events, other)
            match = IdMatch(
                column=column, events=events, other=other, ids=sizes[events], found=found
            )
            hint = ""
            if respelled:
                hint = f" {respelled:,} more differ only in leading zeros or letter case."
            if found < config.data.min_id_match * min(sizes[events], sizes[other]):
                paths = config.data.sources
                raise InputError(
                    f"{paths[other].path}, column {column}: only {match}. One has {ours!r} and "
                    f"the other {theirs!r}.{hint} Correct data.{other}.columns.{column}, or lower "
                    "data.min_id_match if the tables are right"
                )
            if hint or match.share < _NOTED_BELOW:
                notes.append(f"{match}.{hint}")
            matches.append(match)
    return matches, notes + _price_notes(engine, folder)


def _price_notes(engine: Engine, folder: Path) -> list[str]:
    def times(table: str) -> str:
        return f"SELECT timestamp FROM {read_parquet(folder / f'{table}.parquet')}"

    (late,) = engine.one(f"""
        SELECT min(timestamp) > (SELECT max(timestamp)
            FROM ({times("impressions")} UNION ALL {times("interactions")}))
        FROM ({times("prices")})""")
    return ["Every price is dated after the last event, so none is learned from."] if late else []


def _compare(engine: Engine, events: str, other: str) -> tuple[int, str, str, int]:
    """Shared ids, one of each side's own, and how many would match if spelled alike."""
    return engine.one(f"""
        WITH ours AS (FROM ids_{events} ANTI JOIN ids_{other} USING (id)),
            theirs AS (FROM ids_{other} ANTI JOIN ids_{events} USING (id))
        SELECT (SELECT count(*) FROM ids_{events}) - (SELECT count(*) FROM ours),
            (SELECT min(id) FROM ours), (SELECT min(id) FROM theirs),
            (SELECT count(*) FROM ours SEMI JOIN theirs
                ON lower(ltrim(ours.id, '0')) = lower(ltrim(theirs.id, '0')))""")
