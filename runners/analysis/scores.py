"""What the scoring stage leaves."""

import json
from dataclasses import dataclass
from pathlib import Path

from .checks import Outcome


@dataclass(frozen=True)
class Scores:
    metrics: dict[str, float]
    validation_skill: Outcome | None  # None for a run that has no validation data

    def save(self, folder: Path) -> None:
        (folder / "metrics.json").write_text(json.dumps(self.metrics), encoding="utf-8")
        (folder / "checks.json").write_text(json.dumps({"validation_skill": self.validation_skill}), encoding="utf-8")

    @classmethod
    def load(cls, folder: Path) -> "Scores":
        metrics = json.loads((folder / "metrics.json").read_bytes())
        if (folder / "checks.json").exists():
            stated = json.loads((folder / "checks.json").read_bytes())["validation_skill"]
            return cls(metrics, stated and Outcome(stated))
        # dmreg 0.1 recorded no such check.
        was_validated = any(name.startswith("validation_") for name in metrics)
        return cls(metrics, Outcome.UNCHECKED if was_validated else None)
