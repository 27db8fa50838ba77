"""`dmreg reproduce`: recompute a logged run without the cache, and say what agrees and what has changed."""

import os
import shutil
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from ... import specs
from ...registry.tracking.reading import open_reader, require_finished
from ...registry.tracking.records import Provenance
from ...specs.errors import InputError
from ...store.home import Home
from ..analysis.agreement import numbers_agree, table_agreement
from ..analysis.checks import Check
from ..analysis.scores import Scores
from ..execution.backend import Backend
from ..execution.local.backend import FixedThreads, LocalBackend
from ..execution.progress import Progress
from ..execution.runs import prepare
from ..pipeline.plan import Plan
from ..pipeline.tables import table_files
from .recording.describing import carried_source, plug_ins_of, provenance_of


@dataclass(frozen=True)
class MetricAgreement:
    logged: float
    reproduced: float | None
    agrees: bool


@dataclass(frozen=True)
class Reproduction:
    """What `reproduce` returns."""

    run_id: str
    metrics: dict[str, MetricAgreement]
    tables: list[Check]
    changes: dict[str, list[str]]  # of code, packages, inputs and the machine

    @property
    def agrees(self) -> bool:
        """False also where there was nothing to compare."""
        agreements = [metric.agrees for metric in self.metrics.values()] + [table.passed for table in self.tables]
        return bool(agreements) and all(agreements)

    def as_json(self) -> dict[str, Any]:
        tables = {table.name: {"agrees": table.passed, "finding": table.finding} for table in self.tables}
        return asdict(self) | {"tables": tables, "agrees": self.agrees}


@dataclass(frozen=True)
class _Computation:
    metrics: dict[str, float]
    tables: dict[str, pd.DataFrame]
    provenance: Provenance


def reproduce(
    reference: str,
    overrides: Iterable[str] = (),
    *,
    device: str = "auto",
    home: str | PathLike[str] | None = None,
    quiet: bool = False,
) -> Reproduction:
    """Recomputes a logged run, and records nothing. `overrides` can point at input files that have moved."""
    with open_reader(home) as reader:
        run = require_finished(reader.find(reference))
        files = reader.files(run)
        logged = _Computation(files.metrics, _all_tables(files.results), files.provenance)
        spec = specs.load(files.spec, overrides)
        place = reader.store.home
    spec = type(spec).model_validate(_moved(spec.model_dump(), Path(logged.provenance.project), place.root.parent))
    threads = _logged_threads(logged.provenance)
    with (
        place.cache_folder.in_use(),
        _scratch(place) as empty,
        closing(LocalBackend(Home(empty, own_cache=True), Progress(quiet), device, fixed=threads)) as backend,
    ):
        found = _recompute(Plan(spec, backend.home, run.is_tested), backend)
    metrics = {
        name: MetricAgreement(value, found.metrics.get(name), numbers_agree(value, found.metrics.get(name)))
        for name, value in logged.metrics.items()
    }
    renames = _renames(logged.provenance.input_sha256, found.provenance.input_sha256)
    tables = [
        table_agreement(name, table.replace(renames), found.tables.get(name)) for name, table in logged.tables.items()
    ]
    return Reproduction(run.id, metrics, tables, _changes(logged.provenance, found.provenance))


def _logged_threads(provenance: Provenance) -> FixedThreads:
    """They decide the last digits. A stage whose own are not known gets the fit's."""
    by_key = {stage["key"]: stage["threads"] for stage in provenance.stages if stage.get("threads")}
    return FixedThreads(provenance.threads, by_key)


def _recompute(plan: Plan, backend: Backend) -> _Computation:
    if len(plan.runs) > 1:
        raise InputError("reproduce recomputes one run, so --set cannot add repeats, arms or a grid.")
    (run,) = plan.runs
    executor = prepare(plan, backend)
    return _Computation(
        Scores.load(executor.ensure(run.score).folder).metrics,
        _all_tables(executor.ensure(run.stages.test).folder) if plan.tested else {},
        provenance_of(plan, run, executor.ensure(run.stages.fit), carried_source(plug_ins_of(plan, run))),
    )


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
    folder = home.cache_folder.subfolder("drafts") / uuid.uuid4().hex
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


def _changes(before: Provenance, now: Provenance) -> dict[str, list[str]]:
    def differing(old: Mapping[str, object], new: Mapping[str, object]) -> list[str]:
        names = sorted(name for name in {*old, *new} if old.get(name) != new.get(name))
        return [f"{name}: {old.get(name, 'none')} → {new.get(name, 'none')}" for name in names]

    def machine(one: Provenance) -> dict[str, object]:
        return {"device": one.device, "threads": one.threads, "python": one.python, "platform": one.platform}

    code = [f"the stage {name}" for name, digest in now.code.items() if before.code.get(name) != digest]
    if not code and before.source_sha256 != now.source_sha256:
        code = ["dmreg's source, but not that of this run's stages"]
    return {
        "code": code,
        "packages": differing(before.packages, now.packages),
        "inputs": [path for path, digest in now.input_sha256.items() if digest not in before.input_sha256.values()],
        "machine": differing(machine(before), machine(now)),
    }
