"""`dmreg export`: write a run's figures as PDF, with their numbers as CSV."""

import pkgutil
import shutil
from os import PathLike
from pathlib import Path

from ...registry.tracking.reading import open_reader, require_finished
from ...registry.tracking.records import RunRecord
from ...store.files import sha256
from ...store.inputs import was_input
from ...store.outputs import drafts_for
from ..pipeline.evaluation import Evaluation
from ..pipeline.tables import table_files, write_csv
from .history.logged import kind_of


def export(
    reference: str, out: str | PathLike[str], home: str | PathLike[str] | None = None, *, force: bool = False
) -> list[Path]:
    """Writes a run's figures and tables into the folder `out`, and returns their paths.

    `force` lets them replace files that dmreg did not write there, but never an input.
    """
    with open_reader(home) as reader:
        run = require_finished(reader.find(reference), tested=True)
        files = reader.files(run)
        # By content too, since a colleague's run may have read the file under another path.
        own_inputs = set(files.provenance.input_sha256.values())

        def is_input(path: Path) -> bool:
            return was_input(reader.store.home, path) or sha256(path) in own_inputs

        with drafts_for(Path(out), is_input, force) as drafts:
            _write_run(run, files.results, drafts)
            return sorted(Path(out, path.name) for path in drafts.iterdir())


def _write_run(run: RunRecord, results: Path, folder: Path) -> None:
    """Figures are drawn afresh, in the user's matplotlib style. Each has the table that it shows under its own name."""
    evaluation = Evaluation.load(results)
    figures = kind_of(run).figures
    charts = pkgutil.resolve_name(figures)({run.params["arm"]: [evaluation]}, {}) if figures else {}
    for name, chart in charts.items():
        chart.figure.savefig(folder / f"{name}.pdf", metadata={"CreationDate": None})
    shown = {name: evaluation.tables[chart.table] for name, chart in charts.items() if chart.table}
    for name, table in (shown | dict(evaluation.tables)).items():
        write_csv(table, folder / f"{name}.csv")
    for path in table_files(results).values():
        if path.suffix == ".csv":
            shutil.copyfile(path, folder / path.name)
