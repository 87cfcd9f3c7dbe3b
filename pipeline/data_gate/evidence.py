"""What a check compares a day with, and how sure it must be."""

import dataclasses
import math
from collections.abc import Callable

from clicktide.pipeline.data_gate.profiles import Profile
from clicktide.schemas.data_gate import DataGate

SIGMAS = 4.0
"""Chance alone goes this many standard errors astray on one day in tens of thousands."""


@dataclasses.dataclass(frozen=True)
class Past:
    """One table in the four weeks before a day."""

    gate: DataGate
    profiles: list[Profile]
    """All days with rows, oldest first."""
    trusts: Callable[[int], bool]
    """Whether a day may serve as a reference."""
    measures: Callable[[int], dict[str, float]]

    @property
    def references(self) -> list[Profile]:
        return [profile for profile in self.profiles if self.trusts(profile.day)]

    def narrowed(self, keeps: Callable[[int], bool]) -> "Past":
        return dataclasses.replace(self, trusts=lambda day: keeps(day) and self.trusts(day))


def plausible(share: float, count: float) -> tuple[float, float]:
    """Wilson's interval for a share seen in `count` trials. Few trials rule nothing out."""
    if not count:
        return 0.0, 1.0
    slack = SIGMAS**2 / count
    spread = math.sqrt(slack * share * (1 - share) + slack**2 / 4)
    middle = share + slack / 2
    return max(0.0, (middle - spread) / (1 + slack)), min(1.0, (middle + spread) / (1 + slack))
