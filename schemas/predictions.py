"""What scoring the evaluation rows hands to the metrics: one Parquet file for each model.

A column that a run cannot have (no live model, no `baseline_score`) is left out. Each column in
`evaluation.slices` follows the ranker's, as text, under the name `slice/<column>`.
"""

import pyarrow as pa

_SHARED = [
    ("user_id", pa.string()),  # "": anonymous
    ("item_id", pa.string()),
    ("timestamp", pa.int64()),
    ("category", pa.string()),  # "": none
    ("cold_user", pa.bool_()),  # no event before the snapshot
    ("cold_item", pa.bool_()),  # no interaction in the 30 days before the snapshot
]

RANKER_PREDICTIONS = pa.schema(
    [
        *_SHARED,
        ("request_id", pa.string()),  # "": none; then a user's rows of one second are a request
        ("label", pa.int8()),
        ("weight", pa.float32()),
        ("states", pa.int32()),  # price states, the live one included
        ("discount", pa.float32()),  # 0.3: 30% under the reference price
        ("price_change", pa.float32()),  # -0.3: the last change was a 30% cut; 0: none
        ("seconds_at_price", pa.int64()),
        # Probabilities:
        ("candidate", pa.float32()),  # as `rank_live` answers
        ("candidate_rank", pa.float32()),  # as `rank` answers: no live price, no recent events
        ("live", pa.float32()),
        # Scores that only order rows:
        ("popularity", pa.float32()),
        ("baseline_score", pa.float32()),
    ]
)

# The scorers' columns hold the rank of the true item in the whole catalogue, 1 being the best.
# An item that a scorer could not recommend has rank 0.
RETRIEVER_PREDICTIONS = pa.schema(
    [
        *_SHARED,
        ("candidate", pa.int32()),
        ("candidate_catalogue", pa.int32()),  # how many items it ranked
        ("candidate_top", pa.list_(pa.int32())),  # its first 10 items, by place in its catalogue
        ("live", pa.int32()),
        ("live_catalogue", pa.int32()),
        ("live_top", pa.list_(pa.int32())),
        ("popularity", pa.int32()),
        ("popularity_catalogue", pa.int32()),
        ("popularity_top", pa.list_(pa.int32())),
    ]
)
