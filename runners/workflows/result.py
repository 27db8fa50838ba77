"""What `run` returns."""

from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...store.files import file_name
from ...store.home import Home
from ..analysis.answer import Answer, Comparison, FurtherComparison
from ..execution.runs import RunOutcome
from ..reporting.arguments import Section
from ..reporting.conclusion import conclusion

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class NewAnswer:
    """An answer that has just been judged, with the folders of its figures in the cache."""

    id: str
    answer: Answer
    spec: str  # as YAML
    sections: list[Section[Path]]
    overview: Path | None
    study: list[Path]  # the figures and trials of the search that led to it


def page_path(home: Home, experiment: str, answer_id: str) -> Path:
    return home.root / "reports" / f"{file_name(experiment)}-{answer_id[:8]}.html"


@dataclass(frozen=True)
class Report:
    """An answer, and the files that show it."""

    answer_id: str
    answer: Answer
    page: Path
    figures: dict[str, Path] = field(default_factory=dict)  # the page's, as PNG files
    # By the label of each condition: the Parquet files of the kind's contrasts between arms.
    tables: dict[str, dict[str, Path]] = field(default_factory=dict)


@dataclass(frozen=True)
class Result:
    """The runs of a spec, and the answer that they give."""

    outcomes: list[RunOutcome]
    shown: Report

    @property
    def answer(self) -> Answer:
        return self.shown.answer

    @property
    def answer_id(self) -> str:
        """Names the answer for `show`, `export` and `bundle`."""
        return self.shown.answer_id

    @property
    def report(self) -> Path:
        """The HTML page."""
        return self.shown.page

    @property
    def figures(self) -> dict[str, Path]:
        """The report's figures as PNG files. With a grid, a name starts with its condition."""
        return self.shown.figures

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
        return _frame(self.as_json()["comparisons"], Comparison)

    @property
    def further_comparisons(self) -> "pd.DataFrame":
        """A row for each further verdict."""
        return _frame(self.as_json()["further_comparisons"], FurtherComparison)

    def as_json(self) -> dict[str, Any]:
        """What `dmreg run --json` prints, with paths still as Path objects."""
        return {
            "runs": [vars(outcome) for outcome in self.outcomes],
            "comparisons": [
                comparison.as_json() | {"tables": self.shown.tables[condition.label]}
                for condition in self.answer.conditions
                for comparison in condition.comparisons
                if not comparison.missing  # the runs and the notes name what failed
            ],
            "further_comparisons": [comparison.as_json() for comparison in self.answer.further],
            "measurements": [
                {"arm": arm.name, "condition": condition.values, "name": name} | vars(measured)
                for condition in self.answer.conditions
                for arm in condition.arms
                for name, measured in arm.measurements.items()
            ],
            "answer_id": self.answer_id,
            "conclusion": conclusion(self.answer),
            "report": self.report,
            "notes": self.answer.notes,
        }


def _frame(comparisons: list[dict[str, Any]], form: type[Comparison]) -> "pd.DataFrame":
    import pandas as pd

    rows = [comparison | comparison["condition"] for comparison in comparisons]
    return pd.DataFrame(rows) if rows else pd.DataFrame(columns=[column.name for column in fields(form)])
