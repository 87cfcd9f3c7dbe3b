import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from clicktide.features.reading import read_logs
from clicktide.schemas.config import Config

EVENTS = "user_id,item_id,timestamp\nu,a,1700000000\n"


class Shop:
    """Writes small synthetic logs into a folder and reads them."""

    def __init__(self, folder):
        self.folder = folder

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, dict):
            pq.write_table(pa.table(content), path)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return name

    def config(self, data, **settings):
        if not {"impressions", "interactions"} & set(data):
            data = {"interactions": self.write("events.csv", EVENTS), "min_id_match": 0, **data}
        config = Config.model_validate({"data": data, "output": "out", **settings})
        return config.relative_to(self.folder)

    def read(self, data, **settings):
        self.logs = read_logs(self.config(data, **settings), self.folder / "clean")
        return self.logs

    def rows(self, table, *columns):
        """The clean table's rows as sorted tuples, or as values if one column is asked for."""
        read = pq.read_table(self.folder / "clean" / f"{table}.parquet").to_pylist()
        rows = [tuple(row[name] for name in columns or row) for row in read]
        rows.sort(key=lambda row: [(value is not None, value) for value in row])
        return [row[0] for row in rows] if len(columns) == 1 else rows

    def column(self, name, values, source=None, **settings):
        """One column of the interactions, read from these values, in their order."""
        table = {"item_id": ["a"] * len(values), "timestamp": [1700000000] * len(values)}
        path = self.write("t.parquet", {**table, name: values, "sequence": range(len(values))})
        self.read({"interactions": {"path": path, **(source or {})}, "max_rejected": 1}, **settings)
        return [value for _, value in self.rows("interactions", "sequence", name)]


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path)
