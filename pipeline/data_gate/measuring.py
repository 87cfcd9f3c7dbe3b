"""Queries that fill in profiles. Each reads a table once, for all of the wanted days."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from clicktide.features.reading.engine import Engine, quoted, read_parquet
from clicktide.pipeline.data_gate.profiles import (
    SAMPLE_ROWS,
    SKETCH_CLICKS,
    SKETCH_ITEMS,
    Profile,
)

EARLIER_PRICES = 4
_LOG_PRICE = "avg(ln(CASE WHEN price > 0 THEN price END))"


def _format_of(text: str) -> str:
    """SQL for the kinds of character in a text, such as `digits+letters`. It hides the value."""
    kinds = {"digits": r"\pN", "letters": r"\pL", "symbols": r"[^\pN\pL]"}
    parts = ", ".join(
        f"CASE WHEN regexp_matches({text}, '{pattern}') THEN '{kind}' END"
        for kind, pattern in kinds.items()
    )
    return f"CASE WHEN {text} IS NOT NULL THEN concat_ws('+', {parts}) END"


class LogTable:
    """One clean table. An engine serves one at a time."""

    def __init__(self, engine: Engine, logs: Path, name: str) -> None:
        path = logs / f"{name}.parquet"
        self._connection = engine.connection
        self._name = name
        self.schema = pq.read_schema(path)
        self._columns = [quoted(name) for name in self.schema.names]
        self._row_hash = f"hash(hash({', '.join(self._columns)}))"
        engine.run(f"CREATE OR REPLACE VIEW log AS FROM {read_parquet(path)}")

    def digests(self, first: int, last: int) -> dict[int, tuple[int, str]]:
        """Each day's number of rows, and a digest that ignores their order."""
        rows = self._connection.execute(
            f"""SELECT day, count(*), sum({self._row_hash})::VARCHAR FROM log
            WHERE day BETWEEN {first:d} AND {last:d} GROUP BY day ORDER BY day"""
        ).fetchall()
        return {day: (count, digest) for day, count, digest in rows}

    def clicked_rows(self, days: Iterable[int]) -> dict[int, list[int]]:
        """Sketches that stay comparable for years, so by MD5 and not by DuckDB's own hash."""
        self._want(days)
        clicked = "WHERE clicked = 1" if self._name == "impressions" else ""
        row = "concat_ws('|', user_id, item_id, timestamp, nanos)"
        return dict(
            self._connection.execute(
                f"""SELECT day, min((md5_number_lower({row}) >> 24)::BIGINT, {SKETCH_CLICKS})
                FROM wanted {clicked} GROUP BY day"""
            ).fetchall()
        )

    def measure(self, profiles: dict[int, Profile]) -> None:
        """Fill in the exact counts and the sketches of profiles, which are given by day."""
        self._want(profiles)
        self._count(profiles)
        self._sketch_items(profiles)
        if self._name == "prices":
            self._look_up_earlier_prices(profiles)
        else:
            for day, sketch in self.clicked_rows(profiles).items():
                profiles[day].clicked_rows = sketch

    def sample(self, rows: dict[int, int]) -> pa.Table:
        """The rows with the lowest hashes on each day. Text is replaced by its format."""
        self._want(rows)
        # Twice as many rows as needed get past this limit, so that few are sorted.
        limits = [min(2**64 - 1, 2**65 * SAMPLE_ROWS // count) for count in rows.values()]
        self._connection.register(
            "limits", pa.table({"_day": list(rows), "_limit": pa.array(limits, pa.uint64())})
        )
        columns = ", ".join(
            f"{_format_of(column)} AS {column}" if pa.types.is_string(field.type) else column
            for column, field in zip(self._columns, self.schema, strict=True)
        )
        return self._connection.sql(
            f"""SELECT {columns} FROM (
                SELECT *, {self._row_hash} AS _hash FROM wanted JOIN limits ON day = _day
                WHERE _hash <= _limit
                QUALIFY row_number() OVER (PARTITION BY day ORDER BY _hash) <= {SAMPLE_ROWS})
            ORDER BY day, _hash"""
        ).to_arrow_table()

    def _want(self, days: Iterable[int]) -> None:
        listed = ", ".join(f"{day:d}" for day in days)
        self._connection.execute(
            f"CREATE OR REPLACE VIEW wanted AS FROM log WHERE day IN ({listed})"
        )

    def _count(self, profiles: dict[int, Profile]) -> None:
        visitors = "count(DISTINCT hash(user_id)) + count(*) - count(user_id)"
        rows = self._connection.execute(
            f"""SELECT day,
                {"0" if self._name == "prices" else f"least({visitors}, count(*))"},
                {"count(*) FILTER (clicked = 1)" if self._name == "impressions" else "0"},
                {", ".join(f"count({column})" for column in self._columns)}
            FROM wanted GROUP BY day"""
        ).fetchall()
        for day, visitor_count, clicks, *present in rows:
            profile = profiles[day]
            profile.visitors, profile.clicks = visitor_count, clicks
            profile.present = dict(zip(self.schema.names, present, strict=True))

    def _sketch_items(self, profiles: dict[int, Profile]) -> None:
        self._connection.execute(
            f"""CREATE OR REPLACE TABLE sketch AS
            SELECT day, unnest(min_by(struct_pack(item, n, log_price), item, {SKETCH_ITEMS})) entry
            FROM (
                SELECT day, (hash(item_id) >> 32)::BIGINT AS item, count(*) AS n,
                    coalesce({_LOG_PRICE}, 'NaN')::FLOAT AS log_price
                FROM wanted GROUP BY ALL)
            GROUP BY day"""
        )
        found = self._connection.execute("SELECT day, entry.* FROM sketch ORDER BY ALL")
        columns = found.fetchnumpy()
        for day, profile in profiles.items():
            own = slice(*np.searchsorted(columns["day"], [day, day + 1]))
            profile.items, profile.item_rows = columns["item"][own], columns["n"][own]
            profile.log_prices = columns["log_price"][own]

    def _look_up_earlier_prices(self, profiles: dict[int, Profile]) -> None:
        """A price log lists changes only, so an item's last price may be of any age."""
        rows = self._connection.execute(
            f"""WITH sketched AS (SELECT day, entry.item FROM sketch),
            daily AS (
                SELECT day, (hash(item_id) >> 32)::BIGINT AS item, {_LOG_PRICE}::FLOAT AS log_price
                FROM log WHERE item IN (SELECT item FROM sketched) GROUP BY ALL),
            earlier AS (
                SELECT day, item, list(day) OVER past AS days, list(log_price) OVER past AS prices
                FROM daily WINDOW past AS (PARTITION BY item ORDER BY day
                    ROWS BETWEEN {EARLIER_PRICES} PRECEDING AND 1 PRECEDING))
            SELECT day, list(coalesce(days, []) ORDER BY item),
                list(coalesce(prices, []) ORDER BY item)
            FROM sketched JOIN earlier USING (day, item) GROUP BY day"""
        ).fetchall()
        for day, days, prices in rows:
            profiles[day].earlier_days, profiles[day].earlier_log_prices = days, prices
