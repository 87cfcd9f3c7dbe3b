"""`rank` and `recommend`: one request, to the pushed SavedModels or to a server."""

import contextlib
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from pydantic import BaseModel

from clicktide.pipeline.client import (
    RANKER,
    RETRIEVER,
    Client,
    Columns,
    GrpcTransport,
    RestTransport,
    ScoredItem,
)
from clicktide.pipeline.live import require_live
from clicktide.pipeline.noise import diverted_to
from clicktide.pipeline.queries.moment import Moment, choose_moment
from clicktide.pipeline.times import Time, to_seconds
from clicktide.schemas.config import Config, ConfigLike, load_config
from clicktide.schemas.errors import InputError

Recent = Iterable[tuple[str, Time]]


class Item(BaseModel):
    item_id: str
    score: float


class Answer(BaseModel):
    user_id: str
    models: list[str]
    """Those that were asked. The scores are the last one's."""
    at: Moment
    snapshot_time: int | None
    """None for a server's answer."""
    items: list[Item] = []
    """Best first."""
    notes: list[str] = []

    def render(self) -> str:
        asked = " then ".join(name.upper() for name in self.models)
        lines = [f"{asked}, for {_shown(self.user_id) or 'nobody'} at {self.at.render()}"]
        width = max((len(_shown(row.item_id)) for row in self.items), default=0)
        lines += [
            f"{place:>4}  {_shown(row.item_id):<{width}}  {row.score:.4f}"
            for place, row in enumerate(self.items, 1)
        ]
        return "\n".join([*lines, *(f"Note: {note}" for note in self.notes)])


def rank(
    config: ConfigLike,
    user: str,
    items: Iterable[str],
    *,
    at: Time | None = None,
    prices: Mapping[str, float] | None = None,
    recent: Recent = (),
    exclude: Iterable[str] = (),
    columns: Columns | None = None,
    server: str | None = None,
) -> Answer:
    """Score candidates with CAEN. `server` is a REST URL or a gRPC target.

    The other options are those of `Client.rank`. One value for a candidate column or a core
    attribute holds for all candidates.
    """
    if isinstance(items, str) or isinstance(exclude, str):
        raise InputError("items and exclude take lists of ids, not one text")
    named, excluded = list(items), set(exclude)
    if not named:
        raise InputError("Name the items to rank, with --item I --item J or --items I,J.")
    by_item = {"--price": prices} | {f"--column {n}": v for n, v in (columns or {}).items()}
    for option, values in by_item.items():
        if isinstance(values, Mapping) and (others := values.keys() - {"", *named}):
            raise InputError(f"{option}: {min(others)!r} is not among the items to rank")
    config = load_config(config)
    answer, events = _begin(config, [RANKER], user, at, prices, recent, server)
    with _connect(config, server) as client:
        rows = client.rank(
            user,
            named,
            timestamp=answer.at.timestamp,
            prices=prices,
            recent=events,
            columns=_spread(client, columns),
        )
    return _finish(answer, [row for row in rows if row.item_id not in excluded])


def recommend(
    config: ConfigLike,
    user: str,
    k: int = 10,
    *,
    candidates: int = 200,
    at: Time | None = None,
    prices: Mapping[str, float] | None = None,
    recent: Recent = (),
    exclude: Iterable[str] = (),
    columns: Columns | None = None,
    server: str | None = None,
) -> Answer:
    """CAEN's best `k` of DMFP's `candidates`, or DMFP's own if the config has no CAEN."""
    config = load_config(config)
    ranked = RANKER in config.models
    if not ranked and (prices or columns):
        raise InputError(f"--price and --column are for {RANKER}, which is not in `models`.")
    models = [RETRIEVER, RANKER] if ranked else [RETRIEVER]
    answer, events = _begin(config, models, user, at, prices, recent, server)
    shared: dict[str, Any] = {"timestamp": answer.at.timestamp, "recent": events}
    with _connect(config, server) as client:
        if ranked:
            shared |= {"prices": prices, "columns": _spread(client, columns)}
            rows = client.recommend(user, k, candidates=candidates, exclude=exclude, **shared)
        else:
            rows = client.retrieve(user, k, exclude=exclude, **shared)
    if len(rows) < k:
        answer.notes.append(f"The catalogue has only {len(rows):,} items to offer this user.")
    return _finish(answer, rows)


def _begin(
    config: Config,
    models: list[str],
    user: str,
    at: Time | None,
    prices: Mapping[str, float] | None,
    recent: Recent,
    server: str | None,
) -> tuple[Answer, list[tuple[str, int]]]:
    """Check what needs no model, and settle the time."""
    snapshot_time = None
    for name in models:
        if name not in config.models:
            raise InputError(f"This needs {name}, which is not in the config's `models`.")
        if server is None:
            snapshot_time = require_live(config, name).card.snapshot_time
    for item, price in (prices or {}).items():
        if not 0 < price < math.inf:
            raise InputError(f"--price: expected a price above 0 for {item!r}, got {price}")
    events = [(item, to_seconds(time, config.timezone, "--recent")) for item, time in recent]
    moment = choose_moment(config, at, snapshot_time, max((t for _, t in events), default=0))
    answer = Answer(user_id=user, models=models, at=moment, snapshot_time=snapshot_time)
    if late := sum(time >= moment.timestamp for _, time in events):
        answer.notes.append(f"Recent events that are not before that time are ignored: {late}.")
    if moment.timestamp < (snapshot_time or 0):
        answer.notes.append("The snapshot is later than that, so items' states are from later on.")
    return answer, events


def _finish(answer: Answer, rows: list[ScoredItem]) -> Answer:
    answer.items = [Item(**row._asdict()) for row in rows]
    return answer


@contextlib.contextmanager
def _connect(config: Config, server: str | None) -> Iterator[Client]:
    with diverted_to():
        if server is None:
            from clicktide.pipeline.queries.local import open_client

            with open_client(config) as client:
                yield client
        else:
            if not server.strip():
                raise InputError("--server: expected http://host:8501 or host:8500, got nothing")
            remote = RestTransport(server) if "://" in server else GrpcTransport(server)
            with contextlib.closing(remote):
                yield Client(remote)


class _WithDefault(dict[str, Any]):
    """Values by item. The empty id's holds for those that are not named."""

    def get(self, item: str, default: Any = None) -> Any:
        return super().get(item, super().get("", default))


def _spread(client: Client, columns: Columns | None) -> Columns:
    spread = dict(columns or {})
    inputs = client.transport.inputs(RANKER, "rank_live") if spread else {}
    for name in spread.keys() & inputs.keys():
        value = spread[name]
        if inputs[name].shape == "B":
            if isinstance(value, Mapping):
                raise InputError(f"--column: {name} has one value for the whole request")
        elif isinstance(value, Mapping):
            spread[name] = _WithDefault(value)
        elif isinstance(value, str | int | float):
            spread[name] = _WithDefault({"": value})
    return spread


def _shown(text: str) -> str:
    """An id from the logs must not steer the terminal."""
    return text if text.isprintable() else repr(text)
