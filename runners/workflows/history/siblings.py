"""The repeats that logged runs are judged with."""

from collections.abc import Sequence
from dataclasses import dataclass

from ....registry.tracking.reading import RunReader
from ....registry.tracking.records import RunRecord, Status
from ...analysis.question import Arm, Repeat
from .logged import arm_of

ABSENCES = {Status.FAILED: "failed", Status.KILLED: "was stopped", Status.RUNNING: "is still running"}


@dataclass(frozen=True)
class Siblings:
    """A run, and all the runs of its arm that differ from it in their seed alone."""

    run: RunRecord
    finished: dict[int, RunRecord]  # by seed; the run itself is among them
    missing: list[Repeat]


def siblings_of(reader: RunReader, run: RunRecord) -> Siblings:
    """A seed with no finished run is missing if the spec asked for it, or if a run of it failed or was deleted."""
    family = reader.family_of(run)
    finished = {one.seed: one for one in [*family, run] if one.is_finished and not one.is_deleted}
    absent = {seed: Repeat(f"seed {seed} of {run.name}", absence="has no run") for seed in run.planned_seeds}
    for one in family:
        if one.is_deleted:
            absent[one.seed] = Repeat(one.name, absence="was deleted")
        # A run that was only stopped, and that the spec no longer asks for, says nothing of its arm.
        elif one.status is Status.FAILED or one.seed in absent:
            absent[one.seed] = Repeat(one.name, absence=ABSENCES.get(one.status, "did not finish"))
    return Siblings(run, finished, [absent[seed] for seed in sorted(absent) if seed not in finished])


def paired_arms(reader: RunReader, runs: Sequence[RunRecord]) -> list[Arm]:
    """An arm for each run, with the run itself and as many of its siblings as every other has."""
    families = [siblings_of(reader, run) for run in runs]
    ids = [one.id for family in families for one in family.finished.values()]
    if len(set(ids)) < len(ids):
        # Two repeats of one arm would share all their siblings.
        return [arm_of(run, [run], run.labels.is_stochastic) for run in runs]
    whole = [family for family in families if not family.missing] or families
    count = min(len(family.finished) for family in whole)
    shared = set.intersection(*(set(family.finished) for family in whole))
    named = {run.seed for run in runs}

    def arm(family: Siblings) -> Arm:
        def reluctance(seed: int) -> tuple[bool, bool, bool, int]:
            return seed != family.run.seed, seed not in named, seed not in shared, seed

        # Equal seeds make the closest pairs, so they are taken first, and stand at the same places.
        chosen = sorted(family.finished, key=reluctance)[:count]
        chosen.sort(key=lambda seed: (seed not in shared, seed))
        repeats = [family.finished[seed] for seed in chosen]
        return arm_of(family.run, repeats, family.run.labels.is_stochastic, family.missing)

    return [arm(family) for family in families]
