"""Judges days one by one, oldest first, each against the accepted days before it."""

import dataclasses
import hashlib

import numpy as np

from clicktide.pipeline.data_gate import checks
from clicktide.pipeline.data_gate.evidence import Past
from clicktide.pipeline.data_gate.ledger import Entry
from clicktide.pipeline.data_gate.profiles import (
    EVENT_TABLES,
    GATED_TABLES,
    REFERENCE_DAYS,
    Profile,
)
from clicktide.pipeline.data_gate.validation import schema_anomalies
from clicktide.schemas.data_gate import DataGate
from clicktide.schemas.results import Check

SHIFT_DAYS = 3
NEVER_A_SHIFT = {"impressions: clicks", *(f"{table}: schema" for table in GATED_TABLES)}


class Judge:
    """Updates the ledger's entries in place. A check's full name is `<table>: <rule>`."""

    def __init__(self, profiles: list[Profile], entries: dict[int, Entry], gate: DataGate) -> None:
        self._profiles = {(profile.table, profile.day): profile for profile in profiles}
        self._entries = entries
        self._gate = gate

    def profile(self, table: str, day: int) -> Profile:
        return self._profiles.get((table, day)) or Profile(table, day)

    def judge(self, day: int) -> Entry:
        entry = self._entries.setdefault(day, Entry())
        profiles = [self.profile(table, day) for table in GATED_TABLES]
        judged = [self._gate.model_dump_json(exclude={"accept"}), *(p.digest for p in profiles)]
        digest = hashlib.sha256(repr(judged).encode()).hexdigest()[:16]
        if digest != entry.digest:
            entry.digest, entry.measures = digest, self._measures(profiles)
            entry.checks = self._checks(profiles)
            failed = {check.name for check in entry.checks if not check.passed}
            entry.shifts = {name: first for name, first in entry.shifts.items() if name in failed}
        if entry.hold and entry.hold.is_repaired({p.table: p.clicked_rows for p in profiles}):
            entry.hold = None
        for name in sorted(entry.faults - NEVER_A_SHIFT):
            self._accept_if_lasting(name, day)
        return entry

    def _past(self, table: str, day: int) -> Past:
        def trusts(earlier: int) -> bool:
            faults = self._entries[earlier].faults if earlier in self._entries else set()
            return not any(table != "prices" or name.startswith("prices:") for name in faults)

        profiles = (self.profile(table, earlier) for earlier in range(day - REFERENCE_DAYS, day))
        return Past(
            self._gate,
            [profile for profile in profiles if profile.rows],
            trusts,
            lambda earlier: self._entries[earlier].measures,
        )

    def _measures(self, profiles: list[Profile]) -> dict[str, float]:
        measures = {profile.table: float(profile.rows) for profile in profiles}
        for profile in profiles:
            if profile.table == "impressions" and profile.rows:
                measures["click_rate"] = profile.clicks / profile.rows
            if profile.table in EVENT_TABLES and profile.rows:
                share, count = checks.known_items(profile, self._past(profile.table, profile.day))
                measures[f"{profile.table}_items_known"] = share
                measures[f"{profile.table}_items_compared"] = count
        return measures

    def _checks(self, profiles: list[Profile]) -> list[Check]:
        found = []
        has_events = any(profile.rows for profile in profiles if profile.table in EVENT_TABLES)
        if not has_events:
            reason = "The day has no events, so there are none to refuse."
            found.append(Check(name="events", passed=True, reason=reason))
        for profile in profiles:
            if profile.rows:
                found.append(_schema_check(profile))
            if profile.rows or has_events:
                for rule_name, rule in checks.rules_for(profile).items():
                    name = f"{profile.table}: {rule_name}"
                    if check := self._apply(name, rule, profile):
                        found.append(check.model_copy(update={"name": name}))
        if any(not check.passed and check.name.endswith(": item ids") for check in found):
            found += self._priced_ids(profiles[-1])
        return found

    def _apply(self, name: str, rule: checks.Rule, profile: Profile) -> Check | None:
        """After a shift, a day may be like the days since, or mark a return to the days before."""
        past = self._past(profile.table, profile.day)
        shifts = (e.shifts for day, e in self._entries.items() if day < profile.day)
        first = max((shift[name] for shift in shifts if name in shift), default=None)
        if first is None:
            return rule(profile, past)
        check = rule(profile, past.narrowed(lambda day: day >= first))
        if check and not check.passed and profile.day - first < REFERENCE_DAYS:
            as_before = rule(profile, past.narrowed(lambda day: day < first))
            if as_before and as_before.passed:
                return as_before
        return check

    def _priced_ids(self, prices: Profile) -> list[Check]:
        """New items are normal in a price log, but not on a day when the events' ids broke too."""
        earlier = checks.earlier_log_prices(prices, self._past("prices", prices.day))
        if not prices.rows or np.isfinite(earlier).any():
            return []
        reason = "None of the item ids in the prices table is known either."
        return [Check(name="prices: item ids", passed=False, reason=reason)]

    def _accept_if_lasting(self, name: str, day: int) -> None:
        """Accept a fault that three days in a row have, if they agree with each other."""
        table, rule_name = name.split(": ", 1)

        def counts(earlier: int) -> bool:
            """A day that could not show the fault, such as a closed one, breaks no run."""
            entry = self._entries.get(earlier, Entry())
            checked = any(check.name == name for check in entry.checks)
            return checked or (rule_name != "prices" and self.profile(table, earlier).rows > 0)

        days = list(filter(counts, range(day - REFERENCE_DAYS, day + 1)))[-SHIFT_DAYS:]
        faults = [self._entries[earlier].faults for earlier in days]
        if len(days) < SHIFT_DAYS or any(name not in f or f & NEVER_A_SHIFT for f in faults):
            return
        profile = self.profile(table, day)
        if rule := checks.rules_for(profile).get(rule_name):
            past = dataclasses.replace(self._past(table, day), trusts=days.__contains__)
            if (check := rule(profile, past)) and not check.passed:
                return
        for earlier in days:
            self._entries[earlier].shifts[name] = days[0]


def _schema_check(profile: Profile) -> Check:
    anomalies = schema_anomalies(profile).anomaly_info
    causes = " ".join(f"{column}: {anomalies[column].description}" for column in sorted(anomalies))
    outcome = f"break the schema. {causes}" if causes else "fit the schema."
    return Check(
        name=f"{profile.table}: schema", passed=not causes, reason=f"The {profile.table} {outcome}"
    )
