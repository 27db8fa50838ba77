"""`dmreg show` and `dmreg answers`: recorded answers, from MLflow alone."""

import shutil
from os import PathLike
from pathlib import Path

from ...registry.tracking.answers import AnswerRecord, AnswerRun, list_answers
from ...registry.tracking.reading import RunReader, open_reader
from ...store.files import replacing
from ..execution.runs import RunOutcome
from ..pipeline.tables import table_files
from .history.answers import open_answer
from .recording.answers import keep_page
from .result import Report, Result, page_path


def show(reference: str, home: str | PathLike[str] | None = None, *, with_tables: bool = True) -> Result:
    """An experiment's latest answer, or the one with this ID, as `run` returned it. It needs no cache.

    `with_tables` also copies the tables of its runs into the home, to give their paths.
    """
    with open_reader(home) as reader:
        logged = open_answer(reader, reference)
        place, origin = reader.store.home, logged.origin
        page = page_path(place, origin.experiment, origin.id)
        keep_page(logged.files, page)
        kept = page.with_suffix("") if with_tables else None
        contrasts = {
            condition.label: _kept_tables(logged.files.contrasts(number), kept and kept / f"condition-{number}")
            for number, condition in enumerate(logged.answer.conditions)
        }
        outcomes = [_outcome(reader, run, kept) for run in origin.runs]
    return Result(outcomes, Report(origin.id, logged.answer, page, tables=contrasts))


def answers(experiment: str | None = None, home: str | PathLike[str] | None = None) -> list[AnswerRecord]:
    """Recorded answers, of one experiment or of all. The one that was last given comes first."""
    with open_reader(home) as reader:
        return list_answers(reader.store, experiment)


def _outcome(reader: RunReader, run: AnswerRun, kept: Path | None) -> RunOutcome:
    tables = {}
    if kept and run.run_id and not run.error and (record := reader.get(run.run_id, even_deleted=True)):
        tables = _kept_tables(reader.files(record).results, kept / run.run_id)
    return RunOutcome(run.run_id, run.arm, run.condition, run.repeat, not run.error, run.metrics, tables, run.error)


def _kept_tables(folder: Path, target: Path | None) -> dict[str, Path]:
    if target is None:
        return {}
    copies = {}
    for name, path in table_files(folder).items():
        copies[name] = target / path.name
        with replacing(copies[name]) as draft:
            shutil.copyfile(path, draft)
    return copies
