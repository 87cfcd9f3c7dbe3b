"""Small synthetic logs, and the way from them to examples."""

import datetime
import json
import random
import tempfile
import zoneinfo
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import tensorflow as tf

from clicktide.features.days import build_days
from clicktide.features.events import Events
from clicktide.features.indexing import build_index
from clicktide.features.reading import read_logs
from clicktide.features.snapshot import write_snapshot
from clicktide.schemas.base import DAY, HOUR
from clicktide.schemas.config import Config

TODAY = 19675
NOON = TODAY * DAY + 12 * HOUR
USERS = ["0", "007", "7", "ann", "bo"]
ITEMS = ["0", "007", "7", "tea", "thé", "unpriced"]
OWN_COLUMNS = {
    "device": {"scope": "request", "type": "categorical"},
    "distance": {"scope": "candidate", "type": "numeric"},
    "brand": {"scope": "item", "type": "categorical", "missing": "fill", "fill": "other"},
    "rating": {"scope": "item", "type": "numeric"},
    "tier": {"scope": "user", "type": "categorical"},
    "age": {"scope": "user", "type": "numeric", "missing": "fill", "fill": 40},
}


def event(user, item, timestamp, **others):
    return {"user_id": user, "item_id": item, "timestamp": timestamp, **others}


def price(item, timestamp, value, **others):
    return {"item_id": item, "timestamp": timestamp, "price": value, **others}


def random_logs(seed, day=TODAY, timezone="UTC", sequence=False):
    """A thin past of 130 days, then four busy days that end the day after `day`.

    All tables draw their times from one small pool, full of boundaries and their neighbours.
    """
    rng = random.Random(seed)

    def moment(offset):
        date = datetime.date(1970, 1, 1) + datetime.timedelta(day + offset)
        zone = zoneinfo.ZoneInfo(timezone)
        start, stop = (
            int(datetime.datetime.combine(d, datetime.time(), zone).timestamp())
            for d in (date, date + datetime.timedelta(1))
        )
        edges = [start, start + 1, start + 6 * HOUR, start + 18 * HOUR - 1, stop - 1]
        return [*edges, stop - 1800, rng.randrange(start, stop)]

    past = [-130, -95, -60, -32, -31, -30, -29, -15, -14, -8, -7, -5, -4, -3]
    old = [time for offset in past for time in moment(offset)]
    busy = [time for offset in (-2, -1, 0, 1) for time in moment(offset)]

    def maybe(value):
        return value if rng.random() < 0.8 else None

    def events(count):
        rows = [
            event(
                maybe(rng.choice(USERS)),
                rng.choice([*ITEMS, "tea", "tea"]),
                rng.choice(rng.choice([old, busy])),
                price=maybe(rng.choice([9.5, 10.0, 10.0625, 12.0])),
                **({"sequence": rng.randrange(3)} if sequence else {}),
            )
            for _ in range(count)
        ]
        baskets = [row | {"item_id": rng.choice(ITEMS)} for row in rows[: count // 3]]
        return [*rows, *baskets, event("ann", "new", busy[-3]), event("cy", "new", busy[-1])]

    impressions = [
        row
        | {"clicked": int(rng.random() < 0.5), "request_id": f"r{number}"}
        | {"position": maybe(rng.randrange(5)), "weight": rng.choice([1.0, 2.5])}
        | {"device": maybe(rng.choice("ab")), "distance": maybe(float(rng.randrange(-3, 9)))}
        for number, row in enumerate(events(90))
    ]
    interactions = events(110)

    prices = []
    for item in ITEMS[:-1]:
        value, flags = 100.0, {"promotion": 0.0, "shipping": 0.0}
        times = rng.sample(old, rng.choice([0, 3, 22])) + rng.sample(busy, rng.choice([1, 9]))
        for time in sorted(set(times)):
            value = float(np.float32(value * rng.choice([1, 1.006, 1.006, 1.01, 0.99, 0.8, 1.2])))
            if rng.random() < 0.2:
                flags[rng.choice(list(flags))] = float(rng.randrange(3))
            prices.append(price(item, time, value, list_price=rng.choice([None, 150.0]), **flags))

    def dated(key, ids, columns):
        return [
            {key: owner, "valid_from": time, **columns()}
            for owner in ids
            for time in {rng.choice(old[:20] + old), *rng.sample(busy, 2)}
        ]

    return {
        "impressions": impressions + impressions[:8],
        "interactions": interactions + interactions[:8],
        "prices": prices,
        "items": dated(
            "item_id",
            [*ITEMS[1:], "unsold"],
            lambda: (
                {"category": maybe(rng.choice("xxy")), "available": rng.random() < 0.8}
                | {"brand": maybe(rng.choice("pq")), "rating": maybe(float(rng.randrange(5)))}
            ),
        ),
        "users": dated(
            "user_id",
            [*USERS[1:], "idle"],
            lambda: {"tier": maybe(rng.choice("st")), "age": maybe(float(rng.randrange(18, 80)))},
        ),
    }


def read_examples(files):
    """Each example as {name: list}, read by TensorFlow, which checks the records' checksums."""
    examples = []
    for record in tf.data.TFRecordDataset([str(f) for f in files], "GZIP") if files else ():
        features = tf.train.Example.FromString(record.numpy()).features.feature
        examples.append(
            {
                name: [v.decode() for v in f.bytes_list.value]
                + [*f.int64_list.value, *f.float_list.value]
                for name, f in features.items()
            }
        )
    return examples


def text(examples):
    """Exact, and NaN equals NaN."""
    assert examples
    return [json.dumps(example, sort_keys=True) for example in examples]


def in_order(examples):
    names = ("timestamp", "user_id", "item_id", "request_id", "clicked")
    return sorted(examples, key=lambda example: [example.get(name) for name in names])


class Shop:
    """Logs written under `folder`, read and indexed. Shops of one folder share their day cache."""

    def __init__(self, folder, logs, days=range(TODAY - 2, TODAY + 2), files=1, skip=(), **config):
        for table, rows in logs.items():
            (folder / table).mkdir(parents=True, exist_ok=True)
            names = sorted({name for row in rows for name in row})
            columns = pa.table({name: [row.get(name) for row in rows] for name in names})
            for part in range(files):
                rows = columns.take(np.arange(part, len(columns), files))
                pq.write_table(rows, folder / table / f"{part}.parquet")
        data = {table: table for table in logs} | {"min_id_match": 0, "max_rejected": 0}
        self.config = Config(data=data, output="out", **config).relative_to(folder)
        self.folder, self.days = folder, days
        self.scratch = Path(tempfile.mkdtemp(dir=folder))
        self.logs = read_logs(self.config, self.scratch / "clean")
        events = Events(
            folder=self.logs.folder,
            timezone=self.config.timezone,
            tables=list(logs),
            **dict(skip),
        )
        start, self.end = map(int, events.calendar.start([days.start, days.stop]))
        features = self.config.features
        self.index = build_index(events, features, range(start, self.end), self.scratch / "index")

    def build(self, model="caen", workers=1):
        cache, slices = self.folder / "cache" / model, self.config.evaluation.slices
        return build_days(self.index, model, self.days, cache, slices, workers)

    def examples(self, model="caen", workers=1):
        return in_order(read_examples([f for day in self.build(model, workers) for f in day.files]))

    def snapshot(self):
        """The users' contexts and the items'."""
        snapshot = write_snapshot(self.index, self.end, self.scratch / "snapshot")
        return read_examples([snapshot.users]), read_examples([snapshot.items])
