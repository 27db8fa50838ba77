"""What must hold for a study's trials to be comparable with each other."""

from collections.abc import Mapping, Sequence

from .... import specs
from ....registry.studies import CODE_PART, Fingerprint
from ....specs.errors import InputError
from ....specs.loading.messages import choose_from
from ....specs.runs import changed
from ....store.files import digest
from ...execution.backend import Backend
from ...execution.job import package_versions
from ...pipeline.plan import Plan
from ...pipeline.source import PROJECT


def objectives(base: Plan) -> dict[str, str]:
    """The direction of each, under its name among a run's metrics."""
    kind = base.kind
    search = base.spec.search
    if base.runs[0].stages.validation is None:
        raise InputError("This spec has no validation data, so there is nothing that a search may be judged on.")
    known = {f"validation_{name}": metric.direction for name, metric in kind.metrics.items() if metric.validated}
    known |= dict.fromkeys(kind.counts, "minimize")
    chosen = {}
    for name in search.objective or [next(iter(known))]:
        full = name if name in known else f"validation_{name}"
        if full not in known:
            plain = [name.removeprefix("validation_") for name in known]
            raise InputError(
                f"search.objective has {name!r}, not a validation metric or counted cost. {choose_from(name, plain)}"
            )
        chosen[full] = known[full]
    if search.prune and (len(chosen) > 1 or kind.curve is None or set(chosen) & set(kind.counts)):
        raise InputError("search.prune needs a single metric as the objective, and a kind whose fits have a curve.")
    return chosen


def _targets(plan: Plan) -> list[object]:
    stages = plan.runs[0].stages
    return plan.graph.identify([stages.validation_data, stages.test_data])


def require_same_targets(base: Plan, trial: Plan, field: str) -> None:
    for data, expected, found in zip(("validation targets", "test data"), _targets(base), _targets(trial), strict=True):
        if found != expected:
            raise InputError(
                f"Searching {field} changes the {data}, so the best trial would only have the easiest task. "
                "Take it out of search.space, and vary it with `grid` in `dmreg run`."
            )


def checked_probes(base: Plan, backend: Backend) -> list[Plan]:
    """The plans of some values of each searched field, once it is known that none of them changes the task."""
    probes = []
    for field, dimension in base.spec.search.space.items():
        for value in dimension.probes:
            try:
                probe = Plan(specs.check(changed(base.spec, {field: value})), base.home, tested=False)
            except InputError:
                continue  # a value that is impossible with the base spec may still be possible in a trial
            require_same_targets(base, probe, field)
            for check in probe.runs[0].stages.search_checks:
                backend.executor(probe.graph).ensure(check)
            probes.append(probe)
    return probes


def lacking_objectives(plan: Plan, directions: Mapping[str, str]) -> list[str]:
    """Those that its model never gives, by their metrics' names."""
    return [name for name in plan.runs[0].stages.lacks if f"validation_{name}" in directions]


def require_objectives(plans: Sequence[Plan], directions: Mapping[str, str]) -> None:
    """Raises unless the model of some plan gives them all."""
    lacking = [lacking_objectives(plan, directions) for plan in plans]
    if all(lacking):
        given = [name for name, one in plans[0].kind.metrics.items() if one.validated]
        given = [name for name in given if name not in plans[0].runs[0].stages.lacks]
        raise InputError(
            f"search.objective has {' and '.join(lacking[0])}, which this model does not give. "
            f"Choose another model, or one of {', '.join(given)}."
        )


def fingerprint(base: Plan, probes: list[Plan], directions: dict[str, str]) -> Fingerprint:
    """A hash of each thing that decides the trials. The base spec's covers the inputs and the code too, so those two
    come first, to name the cause."""
    search = base.spec.search
    stages = base.graph.ancestry(plan.runs[0].score for plan in (base, *probes)).values()
    files = {path for stage in stages for path in stage.files}
    code = {base.graph.sources.digest(stage.function, *stage.calls) for stage in stages}
    parts = {
        "search space": [[field, range_.model_dump()] for field, range_ in search.space.items()],
        "objective": list(directions.items()),
        "search's seed, batch or pruning": [search.seed, search.batch, search.prune],
        "input data": sorted(map(base.graph.files.sha256, files)),
        CODE_PART: sorted(code),
        "base spec": [base.graph.identify([run.score for run in base.runs]), _targets(base)],
    }
    return Fingerprint({name: digest(part) for name, part in parts.items()}, package_versions()[PROJECT])
