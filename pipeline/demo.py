"""The whole product on a synthetic shop."""

from pathlib import Path

import pyarrow.parquet as pq

from clicktide.features.simulator import Shop, simulate
from clicktide.pipeline.runner import run
from clicktide.pipeline.status import status
from clicktide.schemas.base import HOUR
from clicktide.schemas.results import RunResult

SHOP = Shop(days=10)
CUT = 0.3
SHOWN = 5


def demo(folder: Path | str = "demo") -> RunResult:
    """Simulate a shop into a folder and run the pipeline on it."""
    return run(simulate(SHOP, Path(folder)))


def show_price_cut(folder: Path | str = "demo") -> str:
    """A price-sensitive user's ranking, before and after the last item's price is cut."""
    from clicktide.pipeline.queries.local import open_client

    config = Path(folder, "clicktide.yaml")
    users = pq.read_table(Path(folder, "truth/users.parquet")).to_pandas()
    user = users.user_id[users.price_sensitivity.idxmax()]
    prices = pq.read_table(Path(folder, "prices.parquet")).to_pandas().sort_values("timestamp")
    live = status(config).models["caen"]
    assert live is not None
    now = int(live.snapshot_time.timestamp()) + HOUR

    with open_client(config) as client:
        before = client.recommend(user, SHOWN, candidates=20, timestamp=now)
        items = [row.item_id for row in before]
        price = prices.price[prices.item_id == items[-1]].iloc[-1]
        after = client.rank(user, items, timestamp=now, prices={items[-1]: price * (1 - CUT)})
    lines = [
        f"Synthetic user {user}: {items[-1]} is cut from {price:.2f} to {price * (1 - CUT):.2f}, "
        "with no retraining.",
        f"     {'before':<18}after",
    ]
    for place, rows in enumerate(zip(before, after, strict=True), 1):
        cells = (f"{r.item_id + '*' * (r.item_id == items[-1]):<7}{r.score:<11.1%}" for r in rows)
        lines.append(f"  {place}  {''.join(cells).rstrip()}")
    return "\n".join(lines)
