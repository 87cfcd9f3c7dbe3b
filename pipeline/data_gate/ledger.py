"""The gate's memory: what it found on each day, and the days that the model gate put on hold."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel, Field, ValidationError

from clicktide.features.calendar import to_date
from clicktide.features.reading.engine import open_engine
from clicktide.pipeline.data_gate.measuring import LogTable
from clicktide.pipeline.data_gate.profiles import EVENT_TABLES, SKETCH_CLICKS
from clicktide.pipeline.output_folder import write_atomically
from clicktide.schemas.errors import ClicktideError
from clicktide.schemas.results import Check, DayVerdict

REPLACED_SHARE = 0.2
RESTORED_SHARE = 0.5


class Hold(BaseModel):
    """A fault that statistics cannot see, and a sketch of each table's clicks when it was found."""

    reason: str
    clicked_rows: dict[str, list[int]]

    def is_repaired(self, clicked_rows: dict[str, list[int]]) -> bool:
        """Late events add a few clicks, and a deletion removes some. A repair does more."""
        for table, sketch in self.clicked_rows.items():
            sketches = [sketch, clicked_rows.get(table, [])]
            end = min((max(s) for s in sketches if len(s) == SKETCH_CLICKS), default=float("inf"))
            old, new = ({row for row in rows if row <= end} for rows in sketches)
            if old and new:
                lost, gained = len(old - new) / len(old), len(new - old) / len(new)
                if min(lost, gained) >= REPLACED_SHARE or gained > RESTORED_SHARE:
                    return True
        return False


class Entry(BaseModel):
    digest: str = ""
    """Of the rows and settings that were judged. The checks stand while it is the same."""
    checks: list[Check] = Field(default_factory=list)
    measures: dict[str, float] = Field(default_factory=dict)
    shifts: dict[str, int] = Field(default_factory=dict)
    """Failed checks that proved to be a lasting shift, each with the shift's first day."""
    hold: Hold | None = None
    overridden: bool = False
    reference_only: bool = False
    """Judged only to compare later days with, and so never in quarantine."""

    @property
    def faults(self) -> set[str]:
        return {check.name for check in self.checks if not check.passed} - set(self.shifts)

    def verdict(self, day: int) -> DayVerdict:
        checks = [self._in_hindsight(check) for check in self.checks]
        if self.hold:
            checks.append(Check(name="live model", passed=False, reason=self.hold.reason))
        failed = [check.name for check in checks if not check.passed]
        if self.overridden and failed:
            reason = "The day is let through because `data_gate.accept` lists it."
            checks.append(Check(name="override", passed=True, reason=reason))
        return DayVerdict(
            day=to_date(day),
            accepted=self.overridden or not failed,
            prices_accepted=self.overridden or not any(n.startswith("prices:") for n in failed),
            checks=checks,
            measures=self.measures,
        )

    def _in_hindsight(self, check: Check) -> Check:
        if check.name not in self.shifts:
            return check
        since = to_date(self.shifts[check.name])
        reason = f"{check.reason} This lasted three days from {since}, so it is the new reference."
        return check.model_copy(update={"passed": True, "reason": reason})


class Ledger(BaseModel):
    days: dict[int, Entry] = Field(default_factory=dict)

    @classmethod
    def read(cls, path: Path) -> "Ledger":
        try:
            return cls.model_validate_json(path.read_bytes())
        except FileNotFoundError:
            return cls()
        except ValidationError:
            raise ClicktideError(
                f"{path} is damaged. Restore it, or delete it to have the days judged anew"
            ) from None

    def write(self, path: Path) -> None:
        self.days = dict(sorted(self.days.items()))
        write_atomically(path, self.model_dump_json(exclude_defaults=True))


def refused_days(ledger: Path) -> list[DayVerdict]:
    """Every day that is now in quarantine, oldest first."""
    entries = Ledger.read(ledger).days.items()
    verdicts = (entry.verdict(day) for day, entry in entries if not entry.reference_only)
    return [verdict for verdict in verdicts if not verdict.accepted]


def quarantine(ledger: Path, logs: Path, days: Sequence[int], reason: str) -> None:
    """Refuse days for a fault that the model gate found, until their clicks are repaired."""
    if not days:
        return
    with open_engine() as engine:
        sketches = {name: LogTable(engine, logs, name).clicked_rows(days) for name in EVENT_TABLES}
    content = Ledger.read(ledger)
    for day in map(int, days):
        clicked_rows = {name: sketch[day] for name, sketch in sketches.items() if day in sketch}
        if clicked_rows:
            entry = content.days.setdefault(day, Entry())
            entry.hold, entry.reference_only = Hold(reason=reason, clicked_rows=clicked_rows), False
    content.write(ledger)
