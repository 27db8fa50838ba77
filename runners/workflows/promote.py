"""`dmreg promote`: register a run's model under a name and an alias, behind gates."""

from dataclasses import dataclass
from os import PathLike
from typing import Any

from ...registry.models import versions
from ...registry.tracking.reading import open_reader
from ...specs.errors import RunError
from ..analysis.checks import Check
from .history.card import metrics_summary, model_card
from .history.gates import merit, probed, soundness


@dataclass(frozen=True)
class Promotion:
    """What `promote` and `roll_back` return."""

    name: str
    alias: str
    run_id: str
    version: int | None  # None if a gate stopped it
    gates: list[Check]
    forced: bool = False

    def as_json(self) -> dict[str, Any]:
        return vars(self) | {"gates": [gate.as_json() for gate in self.gates]}


def promote(
    reference: str,
    name: str,
    alias: str = versions.DEFAULT_ALIAS,
    *,
    force: bool = False,
    home: str | PathLike[str] | None = None,
) -> Promotion:
    """Registers a run's model and moves the alias to it, if every gate holds.

    `force` passes any gate but the first two: a model that is not whole is of use to nobody.
    """
    versions.require_names(name, alias)
    with open_reader(home) as reader, reader.store.home.lock("models"):
        run = reader.find(reference)
        gates = soundness(reader, run)
        if not all(gate.passed for gate in gates):
            return Promotion(name, alias, run.id, None, gates)
        holder = versions.holder(reader.store, name, alias)
        gates += merit(reader, run, holder and (holder.run_id or ""), f"{name}@{alias}")
        unpassed = "; ".join(f"{gate.name}: {gate.finding}" for gate in gates if not gate.passed)
        if unpassed and not force:
            return Promotion(name, alias, run.id, None, gates)
        card = versions.Card(model_card(reader, run, unpassed), metrics_summary(run), unpassed)
        version = versions.register(reader.store, run, name, alias, card)
    return Promotion(name, alias, run.id, int(version.version), gates, forced=bool(unpassed))


def roll_back(name: str, alias: str = versions.DEFAULT_ALIAS, home: str | PathLike[str] | None = None) -> Promotion:
    """Moves the alias back to the version that held it before, if that still loads."""
    with open_reader(home) as reader, reader.store.home.lock("models"):
        version = versions.predecessor(reader.store, name, alias)
        loads = probed(versions.fetch_version(reader.store, version, reader.new_folder()), example=None)
        if not loads.passed:
            raise RunError(f"{name}/{version.version} does not load, so nothing was moved: {loads.finding}")
        versions.roll_back(reader.store, name, alias)
    return Promotion(name, alias, str(version.run_id), int(version.version), [loads])
