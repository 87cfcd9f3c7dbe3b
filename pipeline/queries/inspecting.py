"""`features`: what the ranker would see for one row, built from the logs."""

import tempfile
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from clicktide.features.events import Events
from clicktide.features.indexing import build_index
from clicktide.features.reading import read_logs
from clicktide.pipeline.noise import diverted_to
from clicktide.pipeline.queries.view import RankerView
from clicktide.pipeline.times import Time, to_seconds
from clicktide.schemas.config import ConfigLike, load_config
from clicktide.schemas.features import Features


def features(config: ConfigLike, user: str, item: str, at: Time) -> RankerView:
    """Needs no trained model and no lock, and writes only to a temporary folder."""
    config = load_config(config)
    time = to_seconds(at, config.timezone, "--at")
    with tempfile.TemporaryDirectory(prefix="clicktide-") as scratch, diverted_to():
        logs = read_logs(config, Path(scratch, "logs"))

        from clicktide.features.examples import build_examples
        from clicktide.pipeline.queries.deriving import derive
        from clicktide.pipeline.stages.reading import usable_events

        # The row's own second is read too, since a price applies from its own timestamp on.
        events = usable_events(config, logs, time + 1)
        index = build_index(events, config.features, range(time, time), Path(scratch, "index"))
        codes = {
            "user": max(pc.index(index.user_ids, user).as_py(), 0),
            "item": max(pc.index(index.item_ids, item).as_py(), 0),
        }
        logged, row = _impression(events, config.features, user, item, time)
        for name, value in {**codes, "user_id": user, "item_id": item, "timestamp": time}.items():
            row = row.append_column(name, [[value]])
        [examples] = build_examples(index, "caen", row)
        all_events = events.model_copy(update={"before": 2**32})
        blueprint = config.blueprint("caen", all_events.has_ordered_ties())
        return RankerView(
            user_id=user,
            item_id=item,
            timestamp=time,
            known_user=codes["user"] > 0,
            known_item=codes["item"] > 0,
            logged=logged,
            **derive(blueprint, examples[0].as_py()),
        )


def _impression(
    events: Events, features: Features, user: str, item: str, time: int
) -> tuple[bool, pa.Table]:
    """Whether such an impression is logged, and its price and own columns, else the defaults."""
    own = features.own("request", "candidate")
    selected = ", ".join(["price", *(f't."{name}" AS "column/{name}"' for name in own)])
    with events.views(features) as database:
        found: pa.Table = database.sql(
            f"""SELECT {selected} FROM impressions t
                WHERE coalesce(user_id, '') = ? AND item_id = ? AND timestamp = ?
                ORDER BY ALL LIMIT 1""",
            params=[user, item, time],
        ).to_arrow_table()
    if len(found):
        return True, found
    defaults = {f"column/{name}": features.columns[name].fill for name in own}
    return False, pa.Table.from_pylist([defaults], found.schema)
