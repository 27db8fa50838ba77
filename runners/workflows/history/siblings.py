"""The repeats that logged runs are judged with."""

from collections.abc import Sequence
from dataclasses import dataclass

from ....registry.tracking import reading as logged_runs
from ...analysis.question import Arm, Repeat
from .logged import LoggedRun

ABSENCES = {"FAILED": "failed", "KILLED": "was stopped", "RUNNING": "is still running"}


@dataclass(frozen=True)
class Siblings:
    """A run, and all the runs of its arm that differ from it in their seed alone."""

    run: LoggedRun
    finished: dict[int, LoggedRun]  # by seed; the run itself is among them
    missing: list[Repeat]


def siblings_of(run: LoggedRun) -> Siblings:
    """A seed with no finished run is missing if the spec asked for it, or if a run of it failed or was deleted."""
    family = [LoggedRun(record, run.archive) for record in logged_runs.family_of(run.archive.tracking, run.run)]
    finished = {one.seed: one for one in [*family, run] if one.is_finished and not one.is_deleted}
    absent = {seed: Repeat(f"seed {seed} of {run.run_name}", absence="has no run") for seed in run.planned_seeds}
    for one in family:
        if one.is_deleted:
            absent[one.seed] = Repeat(one.run_name, absence="was deleted")
        # A run that was only stopped, and that the spec no longer asks for, says nothing of its arm.
        elif one.status == "FAILED" or one.seed in absent:
            absent[one.seed] = Repeat(one.run_name, absence=ABSENCES.get(one.status, "did not finish"))
    return Siblings(run, finished, [absent[seed] for seed in sorted(absent) if seed not in finished])


def alone(run: LoggedRun, seeds_vary: bool) -> Arm:
    return Arm(run.name, [run.as_repeat()], seeds_vary)


def paired_arms(runs: Sequence[LoggedRun]) -> list[Arm]:
    """An arm for each run, with the run itself and as many of its siblings as every other has."""
    families = [siblings_of(run) for run in runs]
    ids = [one.id for family in families for one in family.finished.values()]
    if len(set(ids)) < len(ids):
        # Two repeats of one arm would share all their siblings.
        return [alone(run, run.is_stochastic) for run in runs]
    whole = [family for family in families if not family.missing] or families
    count = min(len(family.finished) for family in whole)
    shared = set.intersection(*(set(family.finished) for family in whole))
    named = {run.seed for run in runs}

    def arm(family: Siblings) -> Arm:
        own_seed = family.run.seed
        # Equal seeds make the closest pairs, so they are taken first, and stand at the same places.
        by_preference = sorted(family.finished, key=lambda s: (s != own_seed, s not in named, s not in shared, s))
        chosen = sorted(by_preference[:count], key=lambda seed: (seed not in shared, seed))
        repeats = [family.finished[seed].as_repeat() for seed in chosen]
        return Arm(family.run.name, repeats + family.missing, family.run.is_stochastic)

    return [arm(family) for family in families]
