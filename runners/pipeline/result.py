"""What `run` returns."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

COMPARISON_COLUMNS = [
    "arm",
    "baseline",
    "condition",
    "metric",
    "difference",
    "low",
    "high",
    "verdict",
    "note",
]


@dataclass(frozen=True)
class Answer:
    conditions: list[dict[str, Any]]  # each comparison stage's answer.json
    tables: list[dict[str, Path]]  # for each condition, the Parquet files of the kind's contrasts between arms
    notes: list[str]
    report: Path | None  # None if no arm finished
    figures: dict[str, Path] = field(default_factory=dict)  # the report's, as PNG files


@dataclass(frozen=True)
class RunOutcome:
    run_id: str | None
    arm: str
    condition: dict[str, Any]
    repeat: int
    cached: bool  # whether nothing was computed for it
    metrics: dict[str, float] = field(default_factory=dict)
    tables: dict[str, Path] = field(default_factory=dict)  # Parquet files
    error: str | None = None


@dataclass(frozen=True)
class Result:
    outcomes: list[RunOutcome]
    answer: Answer

    @property
    def report(self) -> Path | None:
        return self.answer.report

    @property
    def figures(self) -> dict[str, Path]:
        """The report's figures as PNG files. With a grid, a name starts with its condition."""
        return self.answer.figures

    @property
    def failed(self) -> list[RunOutcome]:
        return [outcome for outcome in self.outcomes if outcome.error is not None]

    @property
    def runs(self) -> "pd.DataFrame":
        """A row for each run, with a column for each metric and each field of the grid."""
        import pandas as pd

        return pd.DataFrame([vars(outcome) | outcome.condition | outcome.metrics for outcome in self.outcomes])

    @property
    def comparisons(self) -> "pd.DataFrame":
        """A row for each arm but the baseline, under each condition."""
        import pandas as pd

        rows = [comparison | comparison["condition"] for comparison in self.as_json()["comparisons"]]
        return pd.DataFrame(rows) if rows else pd.DataFrame(columns=COMPARISON_COLUMNS)

    def as_json(self) -> dict[str, Any]:
        """What `dmreg run --json` prints, with paths still as Path objects."""
        return {
            "runs": [vars(outcome) for outcome in self.outcomes],
            "comparisons": [
                comparison | {"tables": tables}
                for condition, tables in zip(self.answer.conditions, self.answer.tables, strict=True)
                for comparison in condition["comparisons"]
            ],
            "report": self.report,
            "notes": self.answer.notes,
        }
