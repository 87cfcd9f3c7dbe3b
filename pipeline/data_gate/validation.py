"""What TFDV checks: the fixed schema of each table, and drift in the format of user ids."""

import functools

import pyarrow as pa
import tensorflow_data_validation as tfdv
from tensorflow_metadata.proto.v0 import schema_pb2
from tensorflow_metadata.proto.v0.anomalies_pb2 import Anomalies, AnomalyInfo
from tensorflow_metadata.proto.v0.statistics_pb2 import DatasetFeatureStatisticsList

from clicktide.pipeline.data_gate.profiles import Profile
from clicktide.schemas.results import Check
from clicktide.schemas.tables import TABLES

_REQUIRED = {
    "impressions": {"item_id", "timestamp", "sequence", "clicked", "weight"},
    "interactions": {"item_id", "timestamp", "sequence"},
    "prices": {"item_id", "timestamp", "price"},
}


@functools.cache
def fixed_schema(table: str) -> schema_pb2.Schema:
    schema = schema_pb2.Schema()
    for field in TABLES[table]:
        if field.name in ("day", "nanos"):
            continue
        feature = schema.feature.add(name=field.name)
        if field.name in _REQUIRED[table]:
            feature.presence.min_fraction = 1
        if pa.types.is_string(field.type):
            feature.type = schema_pb2.BYTES
        elif pa.types.is_integer(field.type):
            feature.type = schema_pb2.INT
        else:
            feature.type = schema_pb2.FLOAT
            feature.float_domain.disallow_nan = feature.float_domain.disallow_inf = True
        if field.name == "clicked":
            feature.int_domain.min, feature.int_domain.max = 0, 1
        if field.name in ("price", "weight"):
            feature.float_domain.min = 0
    return schema


def schema_anomalies(profile: Profile) -> Anomalies:
    schema = fixed_schema(profile.table)
    return tfdv.validate_statistics(_statistics(profile, schema), schema)


def format_drift(profile: Profile, earlier: Profile, column: str) -> float:
    """The largest change in the share of any one format, such as digits only, from 0 to 1."""
    schema = schema_pb2.Schema()
    feature = schema.feature.add(name=column, type=schema_pb2.BYTES)
    feature.drift_comparator.infinity_norm.threshold = 1
    anomalies = tfdv.validate_statistics(
        _statistics(profile, schema), schema, previous_statistics=_statistics(earlier, schema)
    )
    return max(
        (m.value for i in anomalies.drift_skew_info for m in i.drift_measurements), default=0
    )


def anomalies_with(profile: Profile, failed: list[Check]) -> Anomalies:
    """TFDV's findings against the schema, and beside them the checks against recent days."""
    anomalies = schema_anomalies(profile) if profile.rows else Anomalies()
    for check in failed:
        if not check.name.endswith(": schema"):
            info = anomalies.anomaly_info[check.name]
            info.path.step.append(check.name)
            info.severity = AnomalyInfo.ERROR
            info.short_description, info.description = check.name, check.reason
            info.reason.add(type=AnomalyInfo.CUSTOM_VALIDATION, description=check.reason)
    return anomalies


def _statistics(profile: Profile, schema: schema_pb2.Schema) -> DatasetFeatureStatisticsList:
    """The statistics of the schema's columns. Users' own columns are in no fixed schema."""
    statistics = DatasetFeatureStatisticsList()
    dataset = statistics.datasets.add()
    dataset.ParseFromString(profile.statistics)
    dataset.ClearField("name")
    names = {feature.name for feature in schema.feature}
    for index in reversed(range(len(dataset.features))):
        if dataset.features[index].path.step[0] not in names:
            del dataset.features[index]
    return statistics
