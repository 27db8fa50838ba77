"""A sample's table of masses, and the page of each cluster."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import pandas as pd
from matplotlib.figure import Figure, SubFigure

from ...analysis.answer import Measurement
from ...listing import some_of
from ...pipeline.evaluation import Evaluation
from ...reporting.charts import ArmName
from ...reporting.measured import decimals
from ...reporting.pages.contents import Cell, Column, Entry, Listing, Pages, Panel, Row, estimate
from .masses import CONTOURS, draw_contours, label_contours, with_concentrations
from .plotting import MASS_UNIT, MASS_UNIT_TEX, ByArm, first_repeats, main_halos, subscript, symbol, table_of, wipe
from .profiles import BARS, draw_profiles, goodness_of, label_shear, shear_profile

MASS_UNIT_TEXT = "10¹⁴ Msun/h"
STACK = "all, stacked"
ERRORS = {"shape": "shape", "lss": "LSS", "centre": "centre"}  # the end of each column's name, and its label
UNLISTED = ["halo", "x", "y", "length_unit"]
MARGINS = {"left": 0.17, "right": 0.96, "bottom": 0.15, "top": 0.96}

ByCluster = Mapping[str, ByArm]


@dataclass(frozen=True)
class _Quantity:
    column: Column
    cell: Callable[[pd.Series], Cell]


def pages(arms: Mapping[ArmName, Sequence[Evaluation]]) -> Pages | None:
    """None unless there is a sample."""
    tables = {arm: own for arm, own in first_repeats(arms).items() if "stack" in own}
    halos = main_halos(table_of(tables, "halos"))
    if not halos:
        return None
    fits = _by_cluster(halos)
    profiles = _by_cluster(table_of(tables, "profile"))
    samples = _by_cluster(with_concentrations(main_halos(table_of(tables, "samples"))))
    panels = [
        Panel(f"Reduced shear, with the fit as a line. {BARS}", partial(_start_profile, profiles, fits)),
        Panel(
            f"{CONTOURS} The numbers above have 68% intervals unless they say 95%.",
            partial(_start_contours, samples, fits, subscript(halos.values())),
        ),
    ]
    listed = {name for table in table_of(tables, "skies").values() for name in table["sky"]}
    listing = _listing(halos, fits, table_of(tables, "stack_fit"), unweighed=sorted(listed - fits.keys()))
    return Pages("cluster_masses", listing, _numbers(halos), panels)


def _by_cluster(tables: ByArm) -> ByCluster:
    clusters: dict[str, dict[ArmName, pd.DataFrame]] = {}
    for arm, table in tables.items():
        for name, rows in table.groupby("sky", sort=False):
            clusters.setdefault(str(name), {})[arm] = rows
    return clusters


def _start_profile(tables: ByCluster, fits: ByCluster, figure: Figure | SubFigure) -> Callable[[str], None]:
    tangential, cross = figure.subplots(2, sharex=True, height_ratios=[2, 1], gridspec_kw=MARGINS | {"hspace": 0.1})
    label_shear(tangential, cross)

    def show(name: str) -> None:
        wipe(tangential)
        wipe(cross)
        profiles = {arm: shear_profile(table, fits[name][arm].iloc[0]) for arm, table in tables.get(name, {}).items()}
        draw_profiles(tangential, cross, profiles)

    return show


def _start_contours(
    samples: ByCluster, fits: ByCluster, definition: str, figure: Figure | SubFigure
) -> Callable[[str], None]:
    axes = figure.subplots(gridspec_kw=dict(MARGINS))
    label_contours(axes, definition)

    def show(name: str) -> None:
        wipe(axes)
        draw_contours(axes, samples.get(name, {}), fits[name])

    return show


def _numbers(halos: ByArm) -> pd.DataFrame:
    parts = []
    for arm, table in halos.items():
        part = table.drop(columns=UNLISTED, errors="ignore").rename(columns={"sky": "name"})
        # Beside a mass of another definition, a bare "concentration" would be taken for that mass's.
        part.columns = part.columns.str.replace("^concentration", "c200c", regex=True)
        if len(halos) > 1:
            part.insert(1, "arm", str(arm))
        parts.append(part)
    return pd.concat(parts, ignore_index=True)


def _listing(halos: ByArm, fits: ByCluster, stacks: ByArm, unweighed: list[str]) -> Listing:
    every = pd.concat([*halos.values(), *stacks.values()])
    quantities = _quantities(every, subscript(halos.values()))

    def entry(name: str, by_arm: ByArm) -> Entry:
        records = {arm: table.iloc[0].dropna() for arm, table in by_arm.items()}
        return Entry(
            name, [Row(arm, arm.colour, [one.cell(fit) for one in quantities]) for arm, fit in records.items()]
        )

    legend = (
        "Masses M and concentrations c are posterior medians, with 68% intervals. Each σ is the standard deviation of "
        "the mass from one source: shape noise, large-scale structure (LSS) or the centre. N counts the galaxies used."
    )
    if _any(every, "at_prior_edge"):
        legend += " Where a posterior lies against the edge of its prior, that edge sets the interval."
    if unweighed:
        legend += f" Not weighed: {some_of(unweighed)}."
    entries = [entry(name, by_arm) for name, by_arm in fits.items()]
    totals = [entry(STACK, stacks)] if stacks else []
    return Listing("The clusters' masses", "cluster", [one.column for one in quantities], entries, totals, legend)


def _quantities(every: pd.DataFrame, definition: str) -> list[_Quantity]:
    """A column that would say nothing is left out."""
    mass_column = partial(Column, unit=MASS_UNIT_TEXT, unit_tex=MASS_UNIT_TEX)
    mass = f"M{definition}"
    quantities = [
        _Quantity(mass_column(mass, symbol("M", definition)), partial(_estimate, "mass", MASS_UNIT, "")),
        _Quantity(mass_column(f"{mass} at 95%", in_table=False), partial(_estimate, "mass", MASS_UNIT, "95")),
        _Quantity(Column(f"c{definition}", symbol("c", definition)), partial(_estimate, "mass_concentration", 1, "")),
    ]
    if not definition:
        quantities.append(_Quantity(Column("definition", "definition"), partial(_formatted, "mass_definition", "")))
    if definition != "200c":
        quantities += [
            _Quantity(mass_column("M200c", in_table=False), partial(_estimate, "m200c", MASS_UNIT, "")),
            _Quantity(Column("c200c", in_table=False), partial(_estimate, "concentration", 1, "")),
        ]
    for source, label in ERRORS.items():
        if _any(every, name := f"mass_error_{source}"):
            quantities.append(_Quantity(mass_column(f"σ {label}", symbol(r"\sigma", label)), partial(_error, name)))
    quantities += [
        _Quantity(Column("χ²/dof", r"$\chi^2$/dof"), goodness_of),
        _Quantity(Column("S/N", "S/N"), partial(_formatted, "signal_to_noise", ".1f")),
        _Quantity(Column("N", "$N$"), partial(_formatted, "n_galaxies", ".0f")),
        _Quantity(Column("z", "$z$"), partial(_formatted, "redshift", ".3f")),
        _Quantity(Column("RA", unit="deg", in_table=False), partial(_formatted, "ra", ".5f")),
        _Quantity(Column("Dec", unit="deg", in_table=False), partial(_formatted, "dec", ".5f")),
    ]
    if _any(every, "at_prior_edge"):
        quantities.append(_Quantity(Column("prior's edge", "prior's edge"), partial(_formatted, "at_prior_edge", "")))
    return quantities


def _any(table: pd.DataFrame, name: str) -> bool:
    return name in table and any(table[name].dropna())


def _formatted(name: str, form: str, fit: pd.Series) -> str:
    return format(fit[name], form) if name in fit else ""


def _estimate(name: str, unit: float, level: str, fit: pd.Series) -> Cell:
    names = [name, f"{name}_low{level}", f"{name}_high{level}"]
    if not all(one in fit for one in names):
        return ""
    return estimate(Measurement(*(fit[one] / unit for one in names)))


def _error(name: str, fit: pd.Series) -> str:
    """To the digits of the mass."""
    if name not in fit:
        return ""
    larger = max(fit["mass_high"] - fit["mass"], fit["mass"] - fit["mass_low"])
    return f"{fit[name] / MASS_UNIT:.{decimals(larger / MASS_UNIT)}f}"
