"""Recomputes a logged run from its spec, without the cache, and says what agrees and what has changed."""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from ... import specs
from ...specs.errors import InputError
from ...store.home import Home
from ..analysis.agreement import numbers_agree, table_agreement
from ..analysis.checks import Check
from ..execution.backend import Site
from ..execution.progress import Progress
from ..pipeline.source import archive_of
from ..pipeline.tables import table_files
from .history.logged import open_archive
from .recording.describing import plug_ins, provenance
from .run import prepare


@dataclass(frozen=True)
class Reproduction:
    run_id: str
    metrics: dict[str, dict[str, Any]]  # each one's logged and new value, and whether they agree
    tables: list[Check]
    changes: dict[str, list[str]]  # of code, packages, inputs and the machine

    @property
    def agrees(self) -> bool:
        """False also where there was nothing to compare."""
        agreements = [metric["agrees"] for metric in self.metrics.values()] + [table.passed for table in self.tables]
        return bool(agreements) and all(agreements)

    def as_json(self) -> dict[str, Any]:
        tables = {table.name: {"agrees": table.passed, "finding": table.finding} for table in self.tables}
        return vars(self) | {"tables": tables, "agrees": self.agrees}


def reproduce(
    reference: str,
    overrides: Iterable[str] = (),
    *,
    device: str = "auto",
    home: str | PathLike[str] | None = None,
    quiet: bool = False,
) -> Reproduction:
    """It records nothing. `overrides` can point at input files that have moved."""
    with open_archive(home) as archive:
        logged = archive.find(reference).require_finished()
        spec = specs.load(logged.folder / "spec.yaml", overrides)
        before, logged_metrics = logged.json("provenance.json"), logged.json("metrics.json")
        logged_tables = _all_tables(logged.folder)
        place, tested = archive.tracking.home, logged.is_tested
        spec = type(spec).model_validate(_moved(spec.model_dump(), Path(before["project"]), place.root.parent))
    with place.shelf.in_use(), _scratch(place) as empty, closing(Progress(quiet)) as progress:
        plan, executor = prepare(spec, Site(Home(empty, own_cache=True), progress, device), tested)
        if len(plan.runs) > 1:
            raise InputError("reproduce recomputes one run, so --set cannot add repeats, arms or a grid.")
        (run,) = plan.runs
        found = json.loads((executor.ensure(run.score).folder / "metrics.json").read_bytes())
        found_tables = _all_tables(executor.ensure(run.stages.test).folder) if tested else {}
        now = provenance(plan, run, executor, hashlib.sha256(archive_of(plug_ins(plan, run))).hexdigest())
    metrics = {
        name: {"logged": value, "reproduced": found.get(name), "agrees": numbers_agree(value, found.get(name))}
        for name, value in logged_metrics.items()
    }
    renames = _renames(before["input_sha256"], now["input_sha256"])
    tables = [
        table_agreement(name, table.replace(renames), found_tables.get(name)) for name, table in logged_tables.items()
    ]
    return Reproduction(logged.id, metrics, tables, _changes(before, now))


def _all_tables(folder: Path) -> dict[str, pd.DataFrame]:
    files = table_files(folder)
    return {name: pd.read_csv(path) if path.suffix == ".csv" else pd.read_parquet(path) for name, path in files.items()}


def _renames(before: dict[str, str], now: dict[str, str]) -> dict[str, str]:
    """A table may name a thing after its input file, and the same file under a new name is no change."""
    new_names = {checksum: Path(path).stem for path, checksum in now.items()}
    old_names = {checksum: Path(path).stem for path, checksum in before.items()}
    return {name: new_names[checksum] for checksum, name in old_names.items() if new_names.get(checksum, name) != name}


@contextmanager
def _scratch(home: Home) -> Iterator[Path]:
    """In the home, since the system's temporary folder may be too small. After a kill, `cache gc` removes it."""
    folder = home.shelf.folder("drafts") / uuid.uuid4().hex
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _moved(value: Any, old: Path, new: Path) -> Any:
    """Files that lay beside the home have moved with it."""
    if isinstance(value, dict):
        return {name: _moved(item, old, new) for name, item in value.items()}
    if isinstance(value, list):
        return [_moved(item, old, new) for item in value]
    if isinstance(value, str) and (path := Path(os.path.normpath(value))).is_relative_to(old) and path != old:
        inside = path.relative_to(old)
        return str(new / inside) if (new / inside.parts[0]).exists() or not path.exists() else value
    return value


def _changes(before: dict[str, Any], now: dict[str, Any]) -> dict[str, list[str]]:
    def differing(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
        names = sorted(name for name in old | new if old.get(name) != new.get(name))
        return [f"{name}: {old.get(name, 'none')} → {new.get(name, 'none')}" for name in names]

    code = [f"the stage {name}" for name, digest in now["code"].items() if before["code"].get(name) != digest]
    if not code and before["source_sha256"] != now["source_sha256"]:
        code = ["dmreg's source, but not that of this run's stages"]
    known = set(before["input_sha256"].values())
    machine = [{name: one[name] for name in ("device", "threads", "python", "platform")} for one in (before, now)]
    return {
        "code": code,
        "packages": differing(before["packages"], now["packages"]),
        "inputs": [path for path, digest in now["input_sha256"].items() if digest not in known],
        "machine": differing(*machine),
    }
