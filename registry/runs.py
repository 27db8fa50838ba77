"""Finding runs that were recorded earlier."""

import re
from collections.abc import Mapping
from pathlib import Path

from mlflow.entities import Run
from mlflow.exceptions import MlflowException

from ..specs.errors import InputError
from ..specs.messages import choose_from
from .tracking import Tracking

KIND_TAG, FAMILY_TAG = "dmreg.kind", "dmreg.family"
MAX_SIBLINGS = 1000


def quoted(text: str) -> str:
    """A text in an MLflow filter, whose syntax has no escapes."""
    if ("'" in text and '"' in text) or "\\" in text:
        raise InputError(f"MLflow cannot search for {text}, because of its quotes or backslashes. Use the run's ID.")
    return f'"{text}"' if "'" in text else f"'{text}'"


def list_runs(
    tracking: Tracking,
    limit: int,
    experiment: str | None = None,
    equal: Mapping[str, str] | None = None,
    query: str | None = None,
    order: str | None = None,
) -> list[Run]:
    """dmreg's runs, newest first. `query` and `order` are in MLflow's syntax."""
    experiments = tracking.experiments()
    if experiment is not None and experiment not in experiments:
        raise InputError(f"There is no experiment named {experiment!r}. {choose_from(experiment, experiments)}")
    ids = [number for name, number in experiments.items() if experiment in (None, name)]
    terms = [f"tags.`{KIND_TAG}` LIKE '%'", *(f"{key} = {quoted(value)}" for key, value in (equal or {}).items())]
    try:
        terms += [query] if query else []
        return list(
            tracking.client.search_runs(
                ids, " AND ".join(terms), max_results=limit, order_by=[order] if order else None
            )
        )
    except MlflowException as error:
        if error.error_code != "INVALID_PARAMETER_VALUE":
            raise
        raise InputError(f"MLflow refused the search: {error.message}") from None


def find_run(tracking: Tracking, reference: str) -> Run:
    """By its name, its ID, or the start of its ID."""
    found = list_runs(tracking, 6, equal={"attributes.run_name": reference})
    if re.fullmatch("[0-9a-f]{1,32}", reference):
        found += list_runs(tracking, 6, query=f"attributes.run_id LIKE '{reference}%'")
    if not found:
        raise InputError(f"No run has the name or ID {reference!r}. `dmreg runs` lists them.")
    if len(found) > 1:
        listed = ", ".join(run.info.run_id[:8] for run in found[:5]) + ", …" * (len(found) > 5)
        raise InputError(f"{reference!r} fits several runs: {listed}. Use an ID from `dmreg runs`.")
    return tracking.client.get_run(found[0].info.run_id)


def with_siblings(tracking: Tracking, run: Run) -> list[Run]:
    """The finished runs of its experiment that differ from `run` in the seed alone, one for each seed, in order."""
    query = f"tags.`{FAMILY_TAG}` = {quoted(run.data.tags[FAMILY_TAG])} AND attributes.status = 'FINISHED'"
    found = tracking.client.search_runs([run.info.experiment_id], query, max_results=MAX_SIBLINGS)
    by_seed = {int(sibling.data.params["seed"]): sibling for sibling in [*found, run]}
    return [by_seed[seed] for seed in sorted(by_seed)]


def download(tracking: Tracking, run: Run, folder: Path) -> Path:
    """A folder under `folder` with the run's files."""
    target = folder / run.info.run_id
    if not target.exists():
        target.mkdir(parents=True)
        tracking.client.download_artifacts(run.info.run_id, "", str(target))
    return target
