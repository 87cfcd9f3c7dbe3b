"""The logs as sorted, memory-mapped arrays, from which any context at any time can be read.

Ids become codes in sorted order. Code 0 is nobody: the anonymous user, an item or category that
is not in the logs. Every worker maps the same files, so nothing is shuffled and no key is hot.
"""

from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
from pydantic import BaseModel

from clicktide.features.events import Events
from clicktide.features.timeline import Timeline
from clicktide.schemas.features import Features


class IndexInfo(BaseModel):
    events: Events
    features: Features
    first_market_day: int


class Index:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.info = IndexInfo.model_validate_json((folder / "index.json").read_bytes())
        self.features = self.info.features
        self.calendar = self.info.events.calendar
        self._timelines: dict[str, Timeline] = {}

    def timeline(self, name: str) -> Timeline:
        if name not in self._timelines:
            paths = (self.folder / name).glob("*.npy")
            columns = {path.stem: np.asarray(np.load(path, mmap_mode="r")) for path in paths}
            self._timelines[name] = Timeline(columns.pop("keys"), columns)
        return self._timelines[name]

    def table(self, name: str) -> pa.Table:
        return pa.ipc.open_file(pa.memory_map(str(self.folder / f"{name}.arrow"))).read_all()

    def _ids(self, name: str) -> pa.Array:
        return self.table(name).column("id").chunk(0)

    @cached_property
    def user_ids(self) -> pa.Array:
        return self._ids("user_codes")

    @cached_property
    def item_ids(self) -> pa.Array:
        return self._ids("item_codes")

    @cached_property
    def categories(self) -> pa.Array:
        return self._ids("category_codes")

    @cached_property
    def day_digests(self) -> dict[int, str]:
        return self.info.events.day_digests(self.features)

    def category(self, items: np.ndarray, times: np.ndarray) -> np.ndarray:
        rows = self.timeline("items")
        return rows["category"][rows.latest(items, times)]

    def market(self, items: np.ndarray, times: np.ndarray) -> np.ndarray:
        """The prices in each item's category when each time's day began, as quantiles."""
        markets = np.load(self.folder / "markets.npy", mmap_mode="r")
        days = self.calendar.day(times)
        categories = self.category(items, self.calendar.start(days))
        # Logs without prices have one day's worth of zeros.
        places = np.minimum(days - self.info.first_market_day, len(markets) - 1)
        return np.asarray(markets[places, categories])

    def boundary(self, times: np.ndarray) -> np.ndarray:
        """The time of the snapshot that is live at each time."""
        live_from = np.maximum(times - self.features.snapshot_lag, 0)
        return np.maximum(self.calendar.boundary(live_from, self.features.snapshot_every), 0)
