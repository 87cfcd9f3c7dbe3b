"""The clean logs as SQL views: what a run may use, with absent tables derived."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel

from clicktide.features.calendar import Calendar
from clicktide.features.reading.engine import Engine, read_parquet
from clicktide.schemas.features import SCOPE_TABLES, Features


class Events(BaseModel):
    """Clean logs, and the part of them that counts."""

    folder: Path
    timezone: str
    before: int = 2**32
    """Nothing from this time on is read."""
    skipped_days: list[int] = []
    skipped_price_days: list[int] = []
    tables: list[str]
    """Those that the config names."""

    @property
    def calendar(self) -> Calendar:
        return Calendar(self.timezone)

    @contextmanager
    def views(self, features: Features) -> Iterator[duckdb.DuckDBPyConnection]:
        """A database with the five tables as views, and `days(day, start, stop)`."""
        with Engine(self.folder, self.timezone).connection as database:
            days = np.arange(-1, self.calendar.day(self.before) + 1)
            starts, stops = self.calendar.start(days), self.calendar.start(days + 1)
            database.register("days", pa.table({"day": days, "start": starts, "stop": stops}))
            for table in ("impressions", "interactions", "prices", "items", "users"):
                self._select(database, table, features).create_view(f"logged_{table}")
                database.execute(f"CREATE VIEW {table} AS {self._query(table, features)}")
            yield database

    def _select(
        self, database: duckdb.DuckDBPyConnection, table: str, features: Features
    ) -> duckdb.DuckDBPyRelation:
        path = self.folder / f"{table}.parquet"
        # A live model may know a column that the config has since dropped: it reads as missing.
        wanted = {
            name: "FLOAT" if column.type == "numeric" else "VARCHAR"
            for name, column in features.columns.items()
            if SCOPE_TABLES[column.scope] == table
        }
        logged = pq.read_schema(path).names
        added = [f'NULL::{kind} AS "{name}"' for name, kind in wanted.items() if name not in logged]
        if table == "prices":
            added += [f'0::FLOAT AS "{n}"' for n in features.other_attributes if n not in logged]
        rows = database.sql(f"SELECT {', '.join(['*', *added])} FROM {read_parquet(path)}")
        if table in ("items", "users"):
            return rows.filter(f"valid_from <= {self.before}")
        skipped = self.skipped_price_days if table == "prices" else self.skipped_days
        days = ", ".join(map(str, [-999, *skipped]))
        return rows.filter(f"timestamp < {self.before} AND day NOT IN ({days})")

    def _query(self, table: str, features: Features) -> str:
        if table == "interactions" and table not in self.tables:
            return """
                SELECT user_id, item_id, timestamp, nanos, sequence, day
                FROM impressions WHERE clicked = 1"""
        if table == "prices" and table not in self.tables:
            # A day's median, known only once the day is over. It is dated at the day's last
            # second so that the snapshot of that midnight holds it.
            attributes = "".join(f', 0::FLOAT AS "{name}"' for name in features.other_attributes)
            return f"""
                SELECT item_id, days.stop - 1 AS timestamp, day, price, NULL::FLOAT AS list_price
                    {attributes}
                FROM (
                    SELECT item_id, day, quantile_disc(price, 0.5) AS price
                    FROM (
                        SELECT item_id, day, price FROM logged_impressions
                        UNION ALL SELECT item_id, day, price FROM logged_interactions)
                    WHERE price > 0 GROUP BY ALL)
                JOIN days USING (day) WHERE days.stop <= {self.before}"""
        return f"FROM logged_{table}"

    def rows_by_day(self, table: str) -> dict[int, int]:
        with self.views(Features()) as database:
            query = f"SELECT day, count(*) FROM {table} GROUP BY day ORDER BY day"
            return dict(database.execute(query).fetchall())

    def has_ordered_ties(self) -> bool:
        """Whether anything in the logs orders the interactions of one second."""
        with self.views(Features()) as database:
            query = "SELECT 1 FROM interactions WHERE sequence != 0 OR nanos != 0 LIMIT 1"
            return bool(database.execute(query).fetchall())

    def day_digests(self, features: Features) -> dict[int, str]:
        """For each day with events, a digest of every row that could reach its examples."""
        # An item's or user's row can matter only from the first day that its id is seen, so
        # tomorrow's new products leave today's digest alone.
        seen = {
            "item": ("impressions", "interactions", "prices"),
            "user": ("impressions", "interactions"),
        }
        row = '"whole row"'  # A column of the same name would be hashed in the row's place.
        parts = [f"SELECT day, hash({row}) AS hash FROM logged_{t} {row}" for t in seen["item"]]
        for owner, tables in seen.items():
            ids = " UNION ALL ".join(f"SELECT {owner}_id, day FROM {table}" for table in tables)
            parts.append(f"""
                SELECT greatest(first.day, days.day), hash({row})
                FROM {owner}s {row}
                JOIN (SELECT {owner}_id, min(day) AS day FROM ({ids}) GROUP BY ALL) first
                    USING ({owner}_id)
                ASOF JOIN days ON valid_from >= days.start""")
        query = (
            f"SELECT day, sum(hash) FROM ({' UNION ALL '.join(parts)}) GROUP BY day ORDER BY day"
        )
        with self.views(features) as database:
            sums = database.execute(query).fetchall()
        running = hashlib.sha256(repr((self.timezone, sorted(self.tables))).encode())
        digests = {}
        for day, total in sums:
            running.update(f"{day}:{total};".encode())
            digests[day] = running.hexdigest()
        return digests
