"""Synthetic clean tables that a test can damage day by day, and the gate run on them."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from clicktide.features.calendar import to_day
from clicktide.pipeline.data_gate.gate import judge_days, refused_days
from clicktide.pipeline.data_gate.statistics import compute_statistics
from clicktide.schemas.base import DAY
from clicktide.schemas.data_gate import DataGate
from clicktide.schemas.tables import TABLES

MONDAY = 19_723  # 2024-01-01


class Shop:
    """Days are counted from a Monday. `volumes` gives each one's impressions."""

    def __init__(self, folder, volumes, items=200, users=1000, click_rate=0.2):
        self.folder, self.days = folder, len(volumes)
        self.logs, self.ledger = folder / "logs", folder / "ledger.json"
        self.statistics, self.cache = folder / "statistics", folder / "cache"
        random = np.random.default_rng(0)
        list_prices = np.exp(random.normal(3, 1, items))
        day = MONDAY + np.repeat(np.arange(self.days), volumes)
        item = random.integers(items, size=len(day))
        impressions = pd.DataFrame(
            {
                "user_id": [f"customer-{user}" for user in random.integers(users, size=len(day))],
                "item_id": item.astype(str),
                "timestamp": day * DAY + random.integers(DAY, size=len(day)),
                "day": day,
                "price": list_prices[item],
                "clicked": (random.random(len(day)) < click_rate).astype(int),
            }
        ).assign(nanos=0, sequence=0, weight=1.0)
        impressions["request_id"] = "for-" + impressions.user_id.astype(str)
        # Every item has a price from long ago, and ten are priced anew each day.
        day = np.concatenate([np.zeros(items, int), MONDAY + np.repeat(np.arange(self.days), 10)])
        item = np.arange(len(day)) % items
        prices = {"item_id": item.astype(str), "timestamp": day * DAY, "day": day}
        self.healthy = {
            "impressions": impressions,
            "interactions": impressions[impressions.clicked == 1],
            "prices": pd.DataFrame(prices).assign(price=list_prices[item]),
        }
        self.repair()

    def repair(self):
        self.tables = dict(self.healthy)

    def change(self, table, days, change):
        rows = self.tables[table]
        chosen = (rows.day - MONDAY).isin(days)
        self.tables[table] = pd.concat([rows[~chosen], change(rows[chosen])])

    def write(self):
        self.logs.mkdir(parents=True, exist_ok=True)
        for name, rows in self.tables.items():
            columns = {
                field.name: pa.array(rows.get(field.name, [None] * len(rows)), field.type)
                for field in TABLES[name]
            }
            own = {column: rows[column].to_numpy() for column in rows if column.startswith("own")}
            pq.write_table(pa.table(columns | own), self.logs / f"{name}.parquet")

    def night(self, last=None, window=120, **settings):
        """The verdicts of the newest `window` days up to `last`, by day."""
        last = self.days - 1 if last is None else last
        days = range(max(0, last + 1 - window), last + 1)
        self.write()
        compute_statistics(self.logs, [MONDAY + day for day in days], self.statistics, self.cache)
        gate = DataGate(**settings)
        verdicts = judge_days(self.statistics, self.ledger, gate, self.folder / "anomalies")
        return dict(zip(days, verdicts, strict=True))

    def refused(self):
        return [to_day(verdict.day) - MONDAY for verdict in refused_days(self.ledger)]


def causes(verdict):
    return " ".join(check.reason for check in verdict.checks if not check.passed)


def times_100(rows):
    return rows.assign(price=rows.price * 100)


def a_tenth(rows):
    return rows[::10]


def no_clicks(rows):
    return rows.assign(clicked=0)


def new_item_ids(rows):
    return rows.assign(item_id="SKU-" + rows.item_id)
