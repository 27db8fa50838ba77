"""`dmreg bundle` and `dmreg import`: one file that carries an answer, with its runs and models, into another home."""

import json
import shutil
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

from ...registry.inventory import LostFiles, require_whole
from ...registry.tracking.answers import AnswerFiles, AnswerOrigin, find_answer
from ...registry.tracking.reading import open_reader
from ...registry.tracking.transfer import PackedRun, pack_run, read_packed, unpack_run
from ...registry.tracking.writing import RunWriter
from ...specs.errors import InputError
from ...store.inputs import was_input
from ...store.outputs import drafts_for
from ...store.sealed_zip import extract_sealed, write_sealed
from ..analysis.answer import Answer
from .history.answers import open_answer, record_of
from .recording.answers import record_answer

FORMAT = 1
MARKER = "bundle.json"


@dataclass(frozen=True)
class Imported:
    """What `import_bundle` returns."""

    name: str  # of the experiment
    answer_id: str
    is_new: bool  # whether this home lacked the answer
    runs: int
    new_runs: int


@dataclass(frozen=True)
class _Contents:
    answer: Answer
    origin: AnswerOrigin
    files: AnswerFiles
    runs: dict[int, PackedRun]  # by their places among the answer's; a run that failed is not carried


def bundle(
    reference: str, out: str | PathLike[str], home: str | PathLike[str] | None = None, *, force: bool = False
) -> Path:
    """Writes an experiment's latest answer, or the one with this ID, into the file `out`. No input data go with it."""
    out = Path(out)
    with open_reader(home) as reader:
        logged = open_answer(reader, reference)
        folder = reader.new_folder()
        (folder / MARKER).write_text(json.dumps({"format": FORMAT}), encoding="utf-8")
        shutil.copytree(logged.files.folder, folder / "answer")
        for number, run in enumerate(logged.origin.runs):
            if not run.error:
                pack_run(reader, record_of(reader, run), _run_folder(folder, number))
        with drafts_for(out.parent, lambda path: was_input(reader.store.home, path), force) as drafts:
            write_sealed(folder, drafts / out.name)
    return out


def import_bundle(file: str | PathLike[str], home: str | PathLike[str] | None = None) -> Imported:
    """Adds a bundle's answer, runs and models to this home, unless they are there. It runs none of the models' code."""
    with open_reader(home) as reader:
        folder = reader.new_folder()
        extract_sealed(Path(file), folder)
        contents = _read_contents(folder, Path(file))
        origin = contents.origin
        writer = RunWriter(reader.store, origin.experiment)
        runs, new_runs = [], 0
        for number, run in enumerate(origin.runs):
            run_id = None
            if number in contents.runs:
                run_id, is_new = unpack_run(writer, contents.runs[number], _run_folder(folder, number))
                new_runs += is_new
            runs.append(replace(run, run_id=run_id))

        def write_files(files: AnswerFiles) -> None:
            shutil.copytree(contents.files.folder, files.folder, dirs_exist_ok=True)
            files.save_origin(replace(origin, runs=runs))

        is_new = find_answer(reader.store, origin.id) is None
        if is_new or new_runs:
            record_answer(reader.store, contents.answer, origin.id, runs, write_files)
    return Imported(origin.experiment, origin.id, is_new, len(contents.runs), new_runs)


def _run_folder(folder: Path, number: int) -> Path:
    return folder / "runs" / str(number)


def _read_contents(folder: Path, file: Path) -> _Contents:
    """All of it is read before any is recorded."""
    try:
        written = json.loads((folder / MARKER).read_bytes())["format"]
        if written > FORMAT:
            raise InputError(f"{file} has format {written}, and this dmreg reads up to {FORMAT}. Upgrade dmreg.")
        files = AnswerFiles(folder / "answer")
        require_whole(files.folder, "its answer", ["files.json"])
        answer, origin = Answer.load(files.folder), files.origin
        repeats = sum(arm.repeats for condition in answer.conditions for arm in condition.arms)
        if (answer.question.name, repeats) != (origin.experiment, len(origin.runs)):
            raise ValueError("its answer does not fit its runs")
        finished = [number for number, run in enumerate(origin.runs) if not run.error]
        return _Contents(answer, origin, files, {n: read_packed(_run_folder(folder, n)) for n in finished})
    except (OSError, ValueError, KeyError, TypeError, LostFiles) as error:
        reason = "some of its files are missing or altered" if isinstance(error, LostFiles) else error
        raise InputError(f"{file} is no whole dmreg bundle, and nothing was imported: {reason}") from None
