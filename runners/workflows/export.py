"""A run's figures as PDF, with their numbers as CSV."""

import pkgutil
import shutil
from os import PathLike
from pathlib import Path

from ...store.files import sha256
from ...store.inputs import was_input
from ...store.outputs import drafts_for
from ..pipeline.evaluation import Evaluation
from ..pipeline.tables import write_csv
from .history.logged import LoggedRun, open_archive


def export(
    reference: str, out: str | PathLike[str], home: str | PathLike[str] | None = None, *, force: bool = False
) -> list[Path]:
    """Writes a run's figures and tables into the folder `out`, and returns their paths.

    `force` lets them replace files that dmreg did not write there, but never an input.
    """
    with open_archive(home) as archive:
        run = archive.find(reference).require_finished(tested=True)
        # By content too, since a colleague's run may have read the file under another path.
        own_inputs = set(run.json("provenance.json")["input_sha256"].values())

        def is_input(path: Path) -> bool:
            return was_input(archive.tracking.home, path) or sha256(path) in own_inputs

        with drafts_for(Path(out), is_input, force) as drafts:
            _write_run(run, drafts)
            return sorted(Path(out, path.name) for path in drafts.iterdir())


def _write_run(run: LoggedRun, folder: Path) -> None:
    """Figures are drawn afresh, in the user's matplotlib style. Each has the table that it shows under its own name."""
    evaluation, figures = Evaluation.load(run.folder), run.kind.figures
    charts = pkgutil.resolve_name(figures)({run.run.data.params["arm"]: [evaluation]}, {}) if figures else {}
    for name, chart in charts.items():
        chart.figure.savefig(folder / f"{name}.pdf", metadata={"CreationDate": None})
    shown = {name: evaluation.tables[chart.table] for name, chart in charts.items() if chart.table}
    for name, table in (shown | dict(evaluation.tables)).items():
        write_csv(table, folder / f"{name}.csv")
    for path in run.folder.glob("tables/*.csv"):
        shutil.copyfile(path, folder / path.name)
