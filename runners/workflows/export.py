"""`dmreg export`: write a run, or a whole answer, as files for a paper."""

import json
import pkgutil
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from ...registry.tracking.answers import find_answer
from ...registry.tracking.reading import RunReader, open_reader, require_finished
from ...registry.tracking.records import RunRecord
from ...store.files import file_name, sha256
from ...store.inputs import was_input
from ...store.outputs import drafts_for
from ..pipeline.evaluation import Evaluation
from ..pipeline.tables import load_tables, table_files, write_csv
from ..reporting.charts import ArmName, Chart, shown_arms
from ..reporting.forest import forest_plot
from ..reporting.latex import Source, answer_frame, answer_tex, further_frame, further_tex
from ..reporting.pages.printing import listing_tex, write_pdf
from .history.answers import LoggedAnswer, open_answer, record_of
from .history.logged import kind_of

Arms = dict[ArmName, list[Evaluation]]


@dataclass(frozen=True)
class _Folder:
    """Whatever is written here can be traced to its answer."""

    path: Path
    answer_id: str | None  # None for a run that no answer rests on
    runs: list[RunRecord]

    @property
    def source(self) -> Source:
        return Source(self.answer_id) if self.answer_id else Source(self.runs[0].id, "run")

    def figure(self, name: str, figure: Figure) -> None:
        figure.savefig(self.path / f"{name}.pdf", metadata={"CreationDate": None, "Subject": str(self.source)})

    def table(self, name: str, table: pd.DataFrame) -> None:
        write_csv(table.assign(answer_id=self.answer_id), self.path / f"{name}.csv")

    def pages(self, function: str | None, arms: Arms, suffix: str = "") -> None:
        """A kind's table as CSV and LaTeX, and its pages as one PDF."""
        if function and (pages := pkgutil.resolve_name(function)(arms)):
            name = pages.name + suffix
            self.table(name, pages.numbers)
            (self.path / f"{name}.tex").write_text(listing_tex(pages.listing, name, self.source), encoding="utf-8")
            write_pdf(pages, self.path / f"{name}.pdf", self.source)

    def list_sources(self) -> None:
        sources = {
            "answer_id": self.answer_id,
            "runs": [{"name": run.name, "run_id": run.id} for run in self.runs],
            "sha256": {path.name: sha256(path) for path in sorted(self.path.iterdir())},
        }
        (self.path / "sources.json").write_text(json.dumps(sources, indent=1), encoding="utf-8")


def export(
    reference: str, out: str | PathLike[str], home: str | PathLike[str] | None = None, *, force: bool = False
) -> list[Path]:
    """Writes the figures and tables of a run, an experiment or an answer into the folder `out`. Returns their paths.

    Figures are drawn afresh, in the user's matplotlib style. `force` lets the files replace those that dmreg did not
    write there, but never an input.
    """
    with open_reader(home) as reader:
        logged = _named_answer(reader, reference)
        if logged:
            runs = [record_of(reader, one) for one in logged.origin.runs if not one.error]
            answer_id = logged.origin.id
            run = runs[0] if _is_lone(logged) else None
        else:
            run = require_finished(reader.find(reference), tested=True)
            runs, answer_id = [run], run.answer_id or None
        # By content too, since a colleague's run may have read the file under another path.
        inputs = {checksum for one in runs for checksum in reader.files(one).provenance.input_sha256.values()}

        def is_input(path: Path) -> bool:
            return was_input(reader.store.home, path) or sha256(path) in inputs

        with drafts_for(Path(out), is_input, force) as drafts:
            folder = _Folder(drafts, answer_id, runs)
            if run:
                _write_run(reader, run, folder)
            elif logged and runs:
                _write_arms(reader, logged, folder)
            if logged:
                _write_answer(logged, folder)
            folder.list_sources()
            return sorted(Path(out, path.name) for path in drafts.iterdir())


def _named_answer(reader: RunReader, reference: str) -> LoggedAnswer | None:
    """None where a run is meant."""
    store = reader.store
    has_answer = find_answer(store, reference) is not None
    if not has_answer and (reference not in store.experiments() or reader.has(reference)):
        return None
    return open_answer(reader, reference)


def _is_lone(logged: LoggedAnswer) -> bool:
    """An experiment with one arm and no grid shares its name with its first run, and then both are meant."""
    first = logged.origin.runs[0]
    return first.name == logged.origin.experiment and not logged.answer.comparisons and not first.error


def _write_run(reader: RunReader, run: RunRecord, folder: _Folder) -> None:
    """Each figure has the table that it shows under its own name. The tables keep just their own columns."""
    results = reader.files(run).results
    evaluation = Evaluation.load(results)
    kind = kind_of(run)
    arms = shown_arms({run.params["arm"]: [evaluation]})
    folder.pages(kind.pages, arms)
    charts = pkgutil.resolve_name(kind.figures)(arms, {}) if kind.figures else {}
    for name, chart in charts.items():
        folder.figure(name, chart.figure)
    shown = {name: evaluation.tables[chart.table] for name, chart in charts.items() if chart.table}
    for name, table in (shown | dict(evaluation.tables)).items():
        write_csv(table, folder.path / f"{name}.csv")
    for path in table_files(results).values():
        if path.suffix == ".csv":
            shutil.copyfile(path, folder.path / path.name)


def _write_answer(logged: LoggedAnswer, folder: _Folder) -> None:
    folder.table("answer", answer_frame(logged.answer))
    (folder.path / "answer.tex").write_text(answer_tex(logged.answer, logged.origin.id), encoding="utf-8")
    if logged.answer.further:
        folder.table("further_verdicts", further_frame(logged.answer))
        tex = further_tex(logged.answer, logged.origin.id)
        (folder.path / "further_verdicts.tex").write_text(tex, encoding="utf-8")
    spec = logged.files.spec.read_text(encoding="utf-8")
    (folder.path / "spec.yaml").write_text(f"# dmreg answer {logged.origin.id}\n{spec}", encoding="utf-8")
    shutil.copyfile(logged.files.page, folder.path / "report.html")
    if forest := forest_plot(logged.answer):
        folder.figure("answer", forest)
    for path in logged.files.study.glob("*"):
        shutil.copyfile(path, folder.path / f"study_{path.name}")


def _write_arms(reader: RunReader, logged: LoggedAnswer, folder: _Folder) -> None:
    """The figures that set arms side by side. With a grid, a file's name ends with its condition."""
    kind = kind_of(folder.runs[0])
    records = {run.id: run for run in folder.runs}
    runs = iter(logged.origin.runs)
    by_condition: dict[str, Arms] = {}
    contrasts: dict[str, dict[str, pd.DataFrame]] = {}
    for number, condition in enumerate(logged.answer.question.conditions):
        repeats = {arm.name: [next(runs) for _ in arm.repeats] for arm in condition.arms}
        tested = {
            arm.name: [Evaluation.load(reader.files(records[str(run.run_id)]).results) for run in repeats[arm.name]]
            for arm in condition.arms
            if not arm.missing
        }
        arms = shown_arms({arm.name: tested.get(arm.name, []) for arm in condition.arms})
        if not arms:
            continue
        by_condition[condition.label] = arms
        tables = contrasts[condition.label] = load_tables(logged.files.contrasts(number))
        charts = pkgutil.resolve_name(kind.figures)(arms, tables) if kind.figures else {}
        suffix = f"_{file_name(condition.label)}" if condition.label else ""
        _write_charts(charts, _stacked(tested) | tables, suffix, folder)
        folder.pages(kind.pages, arms, suffix)
    if kind.overview and len(by_condition) > 1:
        for name, chart in pkgutil.resolve_name(kind.overview)(by_condition, contrasts).items():
            folder.figure(f"{name}_across_conditions", chart.figure)


def _write_charts(
    charts: Mapping[str, Chart], tables: Mapping[str, pd.DataFrame], suffix: str, folder: _Folder
) -> None:
    for name, chart in charts.items():
        folder.figure(name + suffix, chart.figure)
    shown = {name: tables[chart.table] for name, chart in charts.items() if chart.table and chart.table in tables}
    for name, table in (shown | dict(tables)).items():
        folder.table(name + suffix, table)


def _stacked(arms: Mapping[str, list[Evaluation]]) -> dict[str, pd.DataFrame]:
    """Each table of every run, one under another."""
    parts: dict[str, list[pd.DataFrame]] = {}
    for arm, repeats in arms.items():
        for repeat, evaluation in enumerate(repeats):
            for name, table in evaluation.tables.items():
                parts.setdefault(name, []).append(table.assign(arm=arm, repeat=repeat))
    return {name: pd.concat(tables, ignore_index=True) for name, tables in parts.items()}
