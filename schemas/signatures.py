"""The serving signatures: each input's name, type and shape."""

from typing import NamedTuple

from clicktide.schemas.features import Features


class Input(NamedTuple):
    dtype: str
    shape: str
    """One letter an axis: B requests, N candidates, L recent events, E excluded items."""


MAX_K = 10_000
UNCHANGED = -1.0
"""In `prices` and the other core attributes: the snapshot's value still holds."""
NO_ITEM_SCORE = -3.0e38
"""The score beside the empty id that pads a recommendation."""

_REQUEST = {"user_id": Input("string", "B"), "timestamp": Input("int64", "B")}
_RECENT = {
    "recent_item_ids": Input("string", "BL"),
    "recent_timestamps": Input("int64", "BL"),
    "recent_length": Input("int32", "B"),
}
_RANK = {**_REQUEST, "item_ids": Input("string", "BN")}
_RANK_LIVE = {**_RECENT, "prices": Input("float32", "BN")}
_RECOMMEND = {**_REQUEST, "k": Input("int32", "B")}
_RECOMMEND_LIVE = {**_RECENT, "exclude_item_ids": Input("string", "BE")}
_EXAMPLES = {"examples": Input("string", "B")}

RESERVED_INPUTS = {*_RANK, *_RANK_LIVE, *_RECOMMEND, *_RECOMMEND_LIVE, *_EXAMPLES}


def ranker_signatures(features: Features) -> dict[str, dict[str, Input]]:
    rank = dict(_RANK)
    for name in features.own("request", "candidate"):
        column = features.columns[name]
        rank[name] = Input(
            "float32" if column.type == "numeric" else "string",
            "B" if column.scope == "request" else "BN",
        )
    attributes = {name: Input("float32", "BN") for name in features.other_attributes}
    return {
        "rank": rank,
        "rank_live": rank | _RANK_LIVE | attributes,
        "serving_default": _EXAMPLES,
        "explain": _EXAMPLES,
    }


def retriever_signatures() -> dict[str, dict[str, Input]]:
    return {
        "recommend": _RECOMMEND,
        "recommend_live": _RECOMMEND | _RECOMMEND_LIVE,
        "serving_default": _EXAMPLES,
        "explain": _EXAMPLES,
    }
