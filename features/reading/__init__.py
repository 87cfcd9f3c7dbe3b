"""From logs as shops have them to the clean tables of `clicktide.schemas.tables`."""

from clicktide.features.reading.files import input_fingerprint
from clicktide.features.reading.logs import CleanLogs, read_deletions, read_logs

__all__ = ["CleanLogs", "input_fingerprint", "read_deletions", "read_logs"]
