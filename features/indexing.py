"""Builds the index. DuckDB does the sorting, out of core where it must."""

from collections.abc import Sequence
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa

from clicktide.features.events import Events
from clicktide.features.index import Index, IndexInfo
from clicktide.features.reading.engine import literal
from clicktide.features.states import market_quantiles, partition_states
from clicktide.features.timeline import TIME_BITS, Timeline
from clicktide.schemas.base import DAY
from clicktide.schemas.features import Features, Scope

Database = duckdb.DuckDBPyConnection

TIE = "md5_number_upper(concat(user_id, '|', item_id, '|', timestamp))"
"""Orders events that nothing else orders, without favouring any id."""

_ID_SOURCES = {
    "user": ("user_id", ["impressions", "interactions", "users"]),
    "item": ("item_id", ["impressions", "interactions", "prices", "items"]),
    "category": ("category", ["items"]),
}


def build_index(events: Events, features: Features, times: range, folder: Path) -> Index:
    """Index the logs, for contexts at any time from `times.start` to `times.stop`, inclusive."""
    folder.mkdir(parents=True)
    calendar = events.calendar
    earliest = max(times.start - features.snapshot_lag, 0)
    first_day = int(calendar.day(earliest)) - features.state_window // DAY - 1
    info = IndexInfo(events=events, features=features, first_market_day=first_day)
    (folder / "index.json").write_text(info.model_dump_json())
    with events.views(features) as database:
        _write_codes(database, folder)
        _write_interactions(database, folder)
        _write_impressions(database, folder, features.snapshot_every)
        _write_prices(database, folder, features)
        _write_profiles(database, folder, features, "item")
        _write_profiles(database, folder, features, "user")
    index = Index(folder)
    prices = index.timeline("prices")
    _save(
        partition_states(prices, len(index.item_ids), features.price_threshold), folder / "states"
    )
    last_day = int(calendar.day(times.stop)) if len(prices.keys) > 1 else first_day
    np.save(folder / "markets.npy", [_market(index, day) for day in range(first_day, last_day + 1)])
    return index


def write_arrow(batches: pa.RecordBatchReader, path: Path, without: Sequence[str] = ()) -> None:
    schema = pa.schema(field for field in batches.schema if field.name not in without)
    with pa.ipc.new_file(str(path), schema) as writer:
        for batch in batches:
            writer.write_batch(batch.select(schema.names))


def _key(owner: str, time: str) -> str:
    return f"({owner}::BIGINT << {TIME_BITS}) | greatest({time}, 0) AS keys"


def _fetch(database: Database, query: str) -> Timeline:
    columns = {name: np.asarray(v) for name, v in database.execute(query).fetchnumpy().items()}
    return Timeline(columns.pop("keys"), columns)


def _save(timeline: Timeline, folder: Path) -> None:
    folder.mkdir()
    for name, values in {"keys": timeline.keys, **timeline.columns}.items():
        np.save(folder / f"{name}.npy", values)


def _write_codes(database: Database, folder: Path) -> None:
    for name, (column, tables) in _ID_SOURCES.items():
        ids = " UNION ".join(["SELECT '' AS id", *(f"SELECT {column} FROM {t}" for t in tables)])
        database.execute(f"""
            CREATE TABLE {name}_codes AS
            SELECT id, (row_number() OVER (ORDER BY id) - 1)::INTEGER AS code
            FROM ({ids}) WHERE id IS NOT NULL""")
        codes = database.sql(f"FROM {name}_codes ORDER BY code").to_arrow_table()
        codes = codes.cast(pa.schema({"id": pa.large_string(), "code": pa.int32()}))
        write_arrow(codes.combine_chunks().to_reader(), folder / f"{name}_codes.arrow")


def _write_interactions(database: Database, folder: Path) -> None:
    database.execute(f"""
        CREATE TABLE coded AS
        SELECT coalesce(users.code, 0) AS user, items.code AS item, timestamp, nanos, sequence,
            {TIE} AS tie
        FROM interactions
        JOIN item_codes items ON items.id = item_id
        LEFT JOIN user_codes users ON users.id = user_id""")
    order = "ORDER BY keys, nanos, sequence, tie"
    named = "FROM coded WHERE user > 0"
    for name, query in {
        "user_events": f"SELECT {_key('user', 'timestamp')}, item {named} {order}",
        "item_users": f"SELECT {_key('item', 'timestamp')}, user {named} {order}",
        "item_events": f"SELECT {_key('item', 'timestamp')} FROM coded ORDER BY keys",
        "shop_events": f"SELECT {_key('0', 'timestamp')}, item FROM coded {order}",
    }.items():
        _save(_fetch(database, query), folder / name)
    database.execute("DROP TABLE coded")


def _write_impressions(database: Database, folder: Path, every: int) -> None:
    """Running totals of impressions and clicks, by snapshot interval."""
    interval = f"start + least((timestamp - start) // {every} * {every}, {DAY - every})"
    database.execute(f"""
        CREATE TABLE shown AS
        SELECT code, time, impressions, clicks
        FROM (
            SELECT item_id, {interval if every else "timestamp"} AS time,
                count(*) AS impressions, sum(clicked) AS clicks
            FROM (SELECT item_id, timestamp, day, clicked FROM impressions)
            JOIN days USING (day) GROUP BY ALL)
        JOIN item_codes ON id = item_id""")
    for name, owner in {"item_shown": "code", "shop_shown": "0"}.items():
        shown = _fetch(
            database,
            f"""SELECT {_key(owner, "time")}, sum(impressions)::BIGINT AS impressions,
                    sum(clicks)::BIGINT AS clicks
                FROM shown GROUP BY ALL ORDER BY keys""",
        )
        totals = {name: np.cumsum(np.append(0, v)) for name, v in shown.columns.items()}
        _save(Timeline(shown.keys, totals), folder / name)


def _write_prices(database: Database, folder: Path, features: Features) -> None:
    names = features.other_attributes
    columns = "".join(f', t."{name}" AS "attribute/{name}"' for name in names)
    found = _fetch(
        database,
        f"""SELECT {_key("codes.code", "timestamp")}, price,
                coalesce(list_price, 0)::FLOAT AS list_price {columns}
            FROM prices t JOIN item_codes codes ON codes.id = item_id ORDER BY keys""",
    )
    attributes = np.zeros((len(found.keys) + 1, len(names)), np.float32)
    for place, name in enumerate(names):
        attributes[1:, place] = found[f"attribute/{name}"]
    values = {name: np.insert(found[name], 0, 0) for name in ("price", "list_price")}
    prices = Timeline(np.insert(found.keys, 0, 0), {**values, "attributes": attributes})
    _save(prices, folder / "prices")


def _write_profiles(database: Database, folder: Path, features: Features, owner: Scope) -> None:
    """The dated rows of `items` or `users`, after one row of defaults."""
    own = ""
    for name in features.own(owner):
        fill = features.columns[name].fill
        own += f', coalesce(t."{name}", {"NULL" if fill is None else literal(fill)})'
        own += f' AS "column/{name}"'
    fixed, join = "", ""
    if owner == "item":
        fixed = ", coalesce(categories.code, 0) AS category, coalesce(available, true) AS available"
        join = "LEFT JOIN category_codes categories ON categories.id = t.category"
    table = database.sql(f"""
        SELECT {_key("codes.code", "coalesce(valid_from, 0)")} {fixed} {own}
        FROM {owner}_codes codes LEFT JOIN {owner}s t ON codes.id = t.{owner}_id {join}
        WHERE codes.code = 0 OR valid_from IS NOT NULL ORDER BY keys""").to_arrow_table()
    write_arrow(table.combine_chunks().to_reader(), folder / f"{owner}s.arrow")
    columns = {n: table[n].to_numpy() for n in table.column_names if not n.startswith("column/")}
    _save(Timeline(columns.pop("keys"), columns), folder / f"{owner}s")


def _market(index: Index, day: int) -> np.ndarray:
    start = index.calendar.start(day)
    items, prices = np.arange(len(index.item_ids)), index.timeline("prices")
    current = prices["price"][prices.latest(items, start - 1)]
    return market_quantiles(current, index.category(items, start), len(index.categories))
