"""Logs to tf.Examples in row-wise Beam: group by user, then join with the prices by item.

It runs in one process, because Beam's parallel local modes listen on every network interface.
"""

import time
from collections.abc import Iterable, Iterator, Mapping
from operator import itemgetter
from pathlib import Path

import apache_beam as beam
import tensorflow as tf
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.pvalue import AsDict

from benchmarks.measure import Result
from benchmarks.speed import plain_features as features
from benchmarks.speed.plain_features import Markets, Row, Traffic
from benchmarks.speed.plain_inputs import FIELDS
from clicktide.schemas.examples import Field

RUNNER = ["--runner=FnApiRunner", "--direct_running_mode=in_memory"]
WRITTEN = FIELDS | {"request_id": Field("string"), "baseline_score": Field("float32")}
Categories = Mapping[str, str]


def write(logs: str, folder: str) -> Result:
    start = time.perf_counter()
    with beam.Pipeline(options=PipelineOptions(RUNNER)) as pipeline:
        records = joined_rows(pipeline, Path(logs)) | beam.Map(serialize)
        _ = records | beam.io.WriteToTFRecord(f"{folder}/examples", file_name_suffix=".gz")
    return {"seconds": {"without imports": time.perf_counter() - start}}


def joined_rows(pipeline: beam.Pipeline, logs: Path) -> beam.PCollection:
    """Each impression as a dict of all its features."""
    impressions, prices, items = (
        pipeline | f"Read {name}" >> beam.io.ReadFromParquet(str(logs / name))
        for name in ("impressions/*.parquet", "prices.parquet", "items.parquet")
    )
    categories = AsDict(items | beam.Map(itemgetter("item_id", "category")))
    shop = AsDict(
        impressions | beam.Map(features.day_and_label) | beam.combiners.Count.PerElement()
    )
    prices = prices | "Prices by item" >> beam.Map(_by_item)
    markets = AsDict(
        prices
        | "Group prices" >> beam.GroupByKey()
        | beam.FlatMap(_daily_prices, categories, shop)
        | "Group markets" >> beam.GroupByKey()
        | beam.MapTuple(_market)
    )
    rows = (
        impressions
        | beam.Map(_by_user)
        | "Group users" >> beam.GroupByKey()
        | beam.FlatMap(_user_rows, categories)
        | "Rows by item" >> beam.Map(_by_item)
    )
    joined = {"rows": rows, "prices": prices} | beam.CoGroupByKey()
    return joined | beam.FlatMap(_item_rows, categories, markets, shop)


def serialize(row: Row) -> bytes:
    example = tf.train.Example()
    for name, field in WRITTEN.items():
        values = [row[name]] if field.size == 0 else row[name]
        feature = example.features.feature[name]
        if field.dtype == "string":
            feature.bytes_list.value.extend([value.encode() for value in values])
        elif field.dtype == "int64":
            feature.int64_list.value.extend(values)
        else:
            feature.float_list.value.extend(values)
    return example.SerializeToString()


def _by_item(row: Row) -> tuple[str, Row]:
    return row["item_id"], row


def _by_user(row: Row) -> tuple[str, Row]:
    """Anonymous rows go by request, so that they make no hot key."""
    return row["user_id"] or row["request_id"], row


def _daily_prices(
    group: tuple[str, Iterable[Row]], categories: Categories, shop: Traffic
) -> Iterator[tuple[tuple[str, int], float]]:
    (item, prices), (last_day, _) = group, max(shop)
    for day, price in features.prices_at_midnight(prices, last_day):
        yield (categories[item], day), price


def _market(key: tuple[str, int], prices: Iterable[float]) -> tuple[tuple[str, int], list[float]]:
    return key, features.quantiles(prices)


def _user_rows(group: tuple[str, Iterable[Row]], categories: Categories) -> Iterable[Row]:
    _, rows = group
    return features.with_history(list(rows), categories)


def _item_rows(
    joined: tuple[str, Mapping[str, Iterable[Row]]],
    categories: Categories,
    markets: Markets,
    shop: Traffic,
) -> Iterable[Row]:
    item, group = joined
    return features.with_item(list(group["rows"]), group["prices"], categories[item], markets, shop)
