"""A check has three outcomes, and one that could not be made never counts as one that held."""

from dataclasses import dataclass
from enum import StrEnum


class Outcome(StrEnum):
    HELD = "held"
    FAILED = "failed"
    UNCHECKED = "unchecked"

    @classmethod
    def of(cls, holds: bool | None) -> "Outcome":
        """None is a check that could not be made."""
        if holds is None:
            return cls.UNCHECKED
        return cls.HELD if holds else cls.FAILED


@dataclass(frozen=True)
class Check:
    name: str
    outcome: Outcome
    finding: str

    @property
    def passed(self) -> bool:
        return self.outcome is Outcome.HELD

    def as_json(self) -> dict[str, str | bool]:
        return {"name": self.name, "passed": self.passed, "outcome": self.outcome, "finding": self.finding}
