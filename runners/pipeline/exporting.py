"""A run's figures as PDF, with their numbers as CSV."""

import pkgutil
import shutil
from os import PathLike
from pathlib import Path

from .evaluation import Evaluation
from .logged import open_archive
from .tables import write_csv


def export(reference: str, out: str | PathLike[str], home: str | PathLike[str] | None = None) -> list[Path]:
    """Figures are drawn afresh, in the user's matplotlib style. Each has the table that it shows under its own name."""
    out, written = Path(out), []
    with open_archive(home) as archive:
        run = archive.find(reference).require_finished(tested=True)
        evaluation, figures = Evaluation.load(run.folder), run.kind.figures
        charts = pkgutil.resolve_name(figures)({run.run.data.params["arm"]: [evaluation]}, {}) if figures else {}
        out.mkdir(parents=True, exist_ok=True)
        for name, chart in charts.items():
            written.append(out / f"{name}.pdf")
            chart.figure.savefig(written[-1], format="pdf")
        shown = {name: evaluation.tables[chart.table] for name, chart in charts.items() if chart.table}
        for name, table in (shown | dict(evaluation.tables)).items():
            written.append(out / f"{name}.csv")
            write_csv(table, written[-1])
        written += [Path(shutil.copyfile(path, out / path.name)) for path in run.folder.glob("tables/*.csv")]
    return sorted(written)
