"""The input tables once they are clean: what reading hands to every later stage.

Each is one Parquet file, `<table>.parquet`, that always exists and has all of its columns. An
absent table is an empty file. Users' own features follow the fixed columns, as float32 or text.
Times are Unix seconds, and `day` counts days since 1970-01-01 in the config's time zone.
"""

import pyarrow as pa

_EVENT = [
    ("user_id", pa.string()),  # null: anonymous
    ("item_id", pa.string()),
    ("timestamp", pa.int64()),  # rounded down
    ("nanos", pa.int32()),  # what the rounding took off
    ("sequence", pa.int64()),  # 0 where the log has none
    ("day", pa.int32()),
    ("price", pa.float32()),  # null: not logged
]

IMPRESSIONS = pa.schema(
    [
        *_EVENT,
        ("clicked", pa.int8()),
        ("request_id", pa.string()),
        ("position", pa.int32()),
        ("weight", pa.float32()),  # 1 where the log has none
        ("baseline_score", pa.float32()),
    ]
)
INTERACTIONS = pa.schema([*_EVENT, ("event_type", pa.string())])

# In the next three a key has one row per time. That time is when the row came to be both in force
# and known, rounded up to a second, and 0 for an undated row.
PRICES = pa.schema(
    [
        ("item_id", pa.string()),
        ("timestamp", pa.int64()),
        ("day", pa.int32()),
        ("price", pa.float32()),  # above 0
        ("list_price", pa.float32()),
    ]
)
ITEMS = pa.schema(
    [
        ("item_id", pa.string()),
        ("valid_from", pa.int64()),
        ("category", pa.string()),
        ("available", pa.bool_()),  # true where the log has none
    ]
)
USERS = pa.schema([("user_id", pa.string()), ("valid_from", pa.int64())])
DELETIONS = pa.schema([("user_id", pa.string())])

TABLES = {
    "impressions": IMPRESSIONS,
    "interactions": INTERACTIONS,
    "prices": PRICES,
    "items": ITEMS,
    "users": USERS,
    "deletions": DELETIONS,
}
RESERVED_COLUMNS = {"recorded_at", *(name for table in TABLES.values() for name in table.names)}
