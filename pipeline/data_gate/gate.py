"""The data gate. Importing this module does not load TensorFlow."""

import json
from pathlib import Path

from clicktide.features.calendar import to_date
from clicktide.pipeline.data_gate.ledger import Ledger, quarantine, refused_days
from clicktide.pipeline.data_gate.profiles import (
    GATED_TABLES,
    PROFILES_FILE,
    REFERENCE_DAYS,
    read_profiles,
)
from clicktide.pipeline.data_gate.statistics import DAYS_FILE
from clicktide.schemas.data_gate import DataGate
from clicktide.schemas.results import DayVerdict

__all__ = ["judge_days", "quarantine", "refused_days"]


def judge_days(statistics: Path, ledger: Path, gate: DataGate, output: Path) -> list[DayVerdict]:
    """Judge the days that `compute_statistics` was asked for, and record them in the ledger.

    `output` gets a TFDV Anomalies proto for each day and table, as `<date>-<table>.pb`.
    """
    from clicktide.pipeline.data_gate import validation
    from clicktide.pipeline.data_gate.judge import Judge

    days = json.loads((statistics / DAYS_FILE).read_bytes())
    profiles = read_profiles(statistics / PROFILES_FILE)
    content = Ledger.read(ledger)
    entries = content.days
    judge = Judge(profiles, entries, gate)
    for day in sorted({*days, *(profile.day for profile in profiles)}):
        if day in days or day not in entries:
            judge.judge(day).reference_only = day not in days
    for day, entry in list(entries.items()):
        entry.overridden = to_date(day) in gate.accept
        out_of_reach = days and day < days[0] - REFERENCE_DAYS
        if out_of_reach and not (entry.faults or entry.shifts or entry.hold):
            del entries[day]

    verdicts = [entries[day].verdict(day) for day in days]
    output.mkdir(parents=True, exist_ok=True)
    for day, verdict in zip(days, verdicts, strict=True):
        for table in GATED_TABLES:
            failed = [c for c in verdict.checks if not c.passed and c.name.startswith(f"{table}:")]
            profile = judge.profile(table, day)
            if profile.rows or failed:
                anomalies = validation.anomalies_with(profile, failed)
                (output / f"{verdict.day}-{table}.pb").write_bytes(anomalies.SerializeToString())
    content.write(ledger)
    return verdicts
