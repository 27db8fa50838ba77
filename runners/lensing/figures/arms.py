"""Which figures a run, or several arms, can have."""

from collections.abc import Mapping, Sequence

import pandas as pd

from ...pipeline.evaluation import Evaluation
from ...reporting.charts import ArmName, Chart
from .masses import contours_chart, masses_chart, with_concentrations
from .plotting import Arms, first_repeats, main_halos, table_of
from .profiles import correlation_chart, shear_chart, stack_chart
from .skies import error_charts, maps_chart, posterior_chart


def figures(arms: Mapping[ArmName, Sequence[Evaluation]], contrasts: Mapping[str, pd.DataFrame]) -> dict[str, Chart]:
    tables = first_repeats(arms)
    samples = {arm: own for arm, own in tables.items() if "stack" in own}
    fields = {arm: own for arm, own in tables.items() if "ra" in own["halos"] and arm not in samples}
    charts = _of_a_sample(samples) | _of_a_field(fields)
    if mapped := {arm: tables[arm] for arm in table_of(tables, "galaxies")}:
        charts["posterior"] = posterior_chart(mapped)
    if arm := next(iter(table_of(tables, "maps")), None):
        charts["kaiser_squires"] = maps_chart(tables[arm], arm)
    return charts | error_charts(tables)


def _of_a_field(arms: Arms) -> dict[str, Chart]:
    charts = {}
    halos = table_of(arms, "halos")
    if samples := with_concentrations(main_halos(table_of(arms, "samples"))):
        fits = main_halos({arm: halos[arm] for arm in samples})
        charts["mass"] = contours_chart(samples, fits, "the main halo", "samples")
    if profiles := table_of(arms, "profile"):
        charts["profile"] = shear_chart(profiles, halos)
    return charts


def _of_a_sample(arms: Arms) -> dict[str, Chart]:
    if not arms:
        return {}
    stacks, covariances, fits = (table_of(arms, name) for name in ("stack", "stack_covariance", "stack_fit"))
    samples = with_concentrations(table_of(arms, "stack_samples"))
    return {
        "masses": masses_chart(main_halos(table_of(arms, "halos")), fits),
        "stack": stack_chart(stacks, covariances, fits),
        "stack_mass": contours_chart(samples, fits, "the stack", "stack_samples"),
        "stack_correlation": correlation_chart(stacks, covariances),
    }
