"""What a tf.Example holds: a row, its user's context and its item's context.

The two contexts are the snapshot's values at the row's boundary, `snapshot_time`. The row and the
`recent_*` lists are what `rank_live` would be sent. Ids are raw, and lists run oldest first.
"""

from typing import Any, Literal, NamedTuple

from clicktide.schemas.features import Features, Scope

MARKET_QUANTILES = 9
"""A category's prices are summed up by this many evenly spaced quantiles."""

ACTIVITY_DAYS = (1, 3, 7, 14, 30)
CLICK_DAYS = (1, 7, 30)
ITEM_COUNTERS = (
    *(f"interactions_{days}d" for days in ACTIVITY_DAYS),
    *(f"trend_{days}d" for days in ACTIVITY_DAYS[:-1]),
    *(f"{name}_{days}d" for days in CLICK_DAYS for name in ("impressions", "ctr", "ctr_lift")),
    "days_since_interaction",
)

TRENDING_ITEMS = 200
TRENDING_DAYS = (1, 3, 7, 30)


class Field(NamedTuple):
    dtype: Literal["string", "int64", "float32"]
    size: int | None = 0
    """0 for a scalar, None for a list of any length."""


def own_fields(features: Features, *scopes: Scope) -> dict[str, Field]:
    """Users' own columns, as `column/<name>`. Missing is NaN or empty text."""
    return {
        f"column/{name}": Field("float32" if features.columns[name].type == "numeric" else "string")
        for name in features.own(*scopes)
    }


def event_fields() -> dict[str, Field]:
    """What the examples of both models have."""
    return {
        "user_id": Field("string"),  # "": anonymous
        "item_id": Field("string"),
        "timestamp": Field("int64"),
        "snapshot_time": Field("int64"),
    }


def live_fields(features: Features) -> dict[str, Field]:
    """What a request says about a candidate. A negative price or attribute is unchanged."""
    return {
        "price": Field("float32"),
        **{f"attribute/{name}": Field("float32") for name in features.other_attributes},
        **own_fields(features, "request", "candidate"),
    }


def label_fields() -> dict[str, Field]:
    """For training only."""
    return {"clicked": Field("int64"), "weight": Field("float32"), "position": Field("int64")}


def event_list_fields(prefix: Literal["history", "recent"]) -> dict[str, Field]:
    return {
        f"{prefix}_item_ids": Field("string", None),
        f"{prefix}_timestamps": Field("int64", None),
        f"{prefix}_categories": Field("string", None),
    }


def user_fields(features: Features) -> dict[str, Field]:
    return {**event_list_fields("history"), **own_fields(features, "user")}


def item_fields(features: Features) -> dict[str, Field]:
    visitors = {
        "item_user_ids": Field("string", None),
        "item_user_timestamps": Field("int64", None),
    }
    return {
        "category": Field("string"),
        "available": Field("int64"),
        "item_counters": Field("float32", len(ITEM_COUNTERS)),
        "market": Field("float32", MARKET_QUANTILES),  # zeros: no prices
        # One value for each state. There is always one; a price of 0 is unknown.
        "state_starts": Field("int64", None),
        "state_prices": Field("float32", None),
        "state_reference_prices": Field("float32", None),  # what a discount is measured from
        "state_interactions": Field("int64", None),
        "state_user_counts": Field("int64", None),
        # Several for each state, joined.
        "state_markets": Field("float32", None),
        "state_attributes": Field("float32", None),
        "state_user_ids": Field("string", None),
        **(visitors if features.item_users else {}),
        **own_fields(features, "item"),
    }


def trending_fields() -> dict[str, Field]:
    """For the retriever: the shop's top items, and each one's share in every `TRENDING_DAYS`."""
    return {"trending_item_ids": Field("string", None), "trending_shares": Field("float32", None)}


def price_moved(price: Any, state_price: Any, threshold: float) -> Any:
    """Whether a price opens a new state. Takes numbers, arrays or tensors."""
    # The factor lets a move of exactly the threshold count, whatever float32 made of it.
    return abs(price - state_price) > 0.9999 * threshold * state_price
