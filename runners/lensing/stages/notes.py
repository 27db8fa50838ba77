"""What the answer says of the halos that were found or weighed."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from ...listing import some_of
from ..assumptions import Weighing
from ..clusters.centred import DETECTED
from ..clusters.distances import ARCSEC_IN_RADIAN, mpc_per_arcsec
from ..clusters.weigher import Weigher
from ..model import MAX_R_HAT

POOR_FIT = 0.01  # the chance of so high a χ², below which it is remarked on
LISTED_CLUSTERS = 6  # a larger sample's answer gives only the range of its masses
MEASURED = {"mass": "mass", "concentration": "mass_concentration", "m200c": "m200c"}  # and the column of each
WEIGHED_PARAMETERS = ("m200c", "concentration", "centre")
DETAILS = ("mass_error_shape", "mass_error_lss", "mass_error_centre", "signal_to_noise", "chi2", "dof")

Tables = Mapping[str, pd.DataFrame]


def main_row(tables: Tables) -> pd.Series:
    """The stack's, or else the main halo's. It is empty if there is no halo."""
    table = tables.get("stack_fit", tables["halos"])
    return table.iloc[0].dropna() if len(table) else pd.Series()


def measurements(tables: Tables) -> dict[str, float]:
    row = main_row(tables)
    # Halos that may be isothermal have only the sampler's M200c.
    columns = MEASURED if "mass" in row else {"mass": "m200c", "concentration": "concentration"}
    names = {name + end: column + end for name, column in columns.items() for end in ("", "_low", "_high")}
    names |= {name: name for name in DETAILS}
    return {name: float(row[column]) for name, column in names.items() if column in row}


def findings(tables: Tables) -> Iterator[str]:
    halos = tables["halos"]
    row = main_row(tables)
    if "stack_fit" in tables:
        yield f"The stack of {len(halos)} of {len(tables['skies'])} clusters has {_masses(row)} (68%)."
        yield from _own_masses(halos)
    else:
        yield from (_describe(halo.dropna()) for _, halo in halos.iterrows())
    if "mass_error_shape" in row:
        has_others = "halo" in row and len(halos) > 1
        whose = "halo 1's" if has_others else "the"
        if "stack_fit" in tables:
            whose = "the stack's"
        centre = "the centre and the other halos" if has_others else "the centre"
        sources = {"shape": "shape noise", "lss": "large-scale structure", "centre": centre}
        errors = {label: row[f"mass_error_{name}"] for name, label in sources.items()}
        if parts := [f"{error:.2g} from {label}" for label, error in errors.items() if error > 1e-9 * row["mass"]]:
            yield f"The standard deviation of {whose} mass, in Msun/h, is {', '.join(parts)}."


def _own_masses(halos: pd.DataFrame) -> Iterator[str]:
    if len(halos) <= LISTED_CLUSTERS:
        yield from (f"{halo['sky']} has {_masses(halo)}." for _, halo in halos.iterrows())
        return
    lightest, heaviest = (halos.iloc[halos["mass"].argsort().iloc[end]] for end in (0, -1))
    yield (
        f"The clusters' own masses run from {lightest['mass']:.3g} ({lightest['sky']}) "
        f"to {heaviest['mass']:.3g} Msun/h ({heaviest['sky']}). The report has a table of them."
    )


def _describe(halo: pd.Series) -> str:
    text = f"Halo {halo['halo']}: RA {halo['ra']:.5f}, Dec {halo['dec']:.5f}"
    if "radius68" not in halo:
        return text + "."
    text += f", within {halo['radius68']:.0f}″" if halo["radius68"] > 1e-3 else " (fixed)"
    if "m200c" in halo:
        text += f"; {_masses(halo)}"
    return text + " (68%)."


def _masses(row: pd.Series) -> str:
    def interval(name: str) -> str:
        return f"{row[name]:.3g} [{row[f'{name}_low']:.3g}, {row[f'{name}_high']:.3g}]"

    if "mass" in row:
        definition = row["mass_definition"]
        return f"M{definition} = {interval('mass')} Msun/h; c{definition} = {interval('mass_concentration')}"
    text = f"M200c = {interval('m200c')} Msun/h"
    return f"{text}; c200c = {interval('concentration')}" if "concentration" in row else text


def weighing_notes(weigher: Weigher, tables: Tables) -> Iterator[str]:
    row = main_row(tables)
    skies = tables["skies"]
    if "not_weighed" in skies:
        for reason, rows in skies[skies["not_weighed"] != ""].groupby("not_weighed", sort=False):
            yield f"Not weighed, {', '.join(rows['sky'])}: {reason}."
    if "mass" not in row:
        if "m200c" in row:
            yield "Halos that may be isothermal are weighed by the sampler, with shape noise as the only error."
        return
    whose = "The stack's S/N" if weigher.is_sample else "The S/N there"
    yield (
        f"Weighed with {row['n_galaxies']:,.0f} galaxies {_radii(weigher, row['redshift'])}. "
        f"{whose} is {row['signal_to_noise']:.1f}, and χ² is {row['chi2']:.1f} for {row['dof']:.0f} degrees "
        "of freedom."
    )
    if row["dof"] > 0 and chdtrc(row["dof"], row["chi2"]) < POOR_FIT:
        yield f"So high a χ² has a chance below {POOR_FIT:.0%}: an NFW halo fits poorly, so the interval may mislead."
    if weigher.power is None:
        yield "The errors leave out large-scale structure."
    if weigher.is_sample:
        yield from _stack_notes(weigher, tables["halos"])


def _radii(weigher: Weigher, redshift: float) -> str:
    radii = weigher.weighing.radii
    text = f"between {radii.inner:g} and {radii.outer:g} {radii.unit}"
    if weigher.is_sample:
        return f"{text} from the centres"
    scale = mpc_per_arcsec(redshift, weigher.omega_m)
    unit, factor = ("Mpc/h", scale) if radii.unit == "arcmin" else ("arcmin", 1 / 60)
    inner, outer = np.multiply(radii.in_arcsec(scale), factor)
    return f"{text} ({inner:.3g} and {outer:.3g} {unit}) from the main halo"


def _stack_notes(weigher: Weigher, halos: pd.DataFrame) -> Iterator[str]:
    yield "The stack's fit gives all clusters one mass, which is usually below their mean if their masses differ."
    if overlapping := _overlapping(halos, weigher.weighing, weigher.omega_m):
        yield (
            f"The fields of {some_of(overlapping)} overlap others. The stack takes the clusters as independent, "
            "so its errors are too small, and no cluster's fit has its neighbours' shear taken out."
        )


def _overlapping(halos: pd.DataFrame, weighing: Weighing, omega_m: float) -> list[str]:
    ra, dec = np.radians(halos[["ra", "dec"]].to_numpy().T)
    points = np.stack([np.cos(dec) * np.cos(ra), np.cos(dec) * np.sin(ra), np.sin(dec)], axis=1)
    outer = np.array([weighing.radii.in_arcsec(mpc_per_arcsec(z, omega_m))[1] for z in halos["redshift"]])
    reach = outer / ARCSEC_IN_RADIAN
    return [
        name
        for name, point, own in zip(halos["sky"], points, reach, strict=True)
        if np.sum(np.linalg.norm(points - point, axis=1) < own + reach) > 1
    ]


def edge_notes(tables: Tables) -> Iterator[str]:
    halos = tables["halos"]
    meaning = "so the prior shapes the result"
    if "stack_fit" not in tables:
        edges = dict(zip("halo " + halos["halo"].astype(str), halos["at_prior_edge"], strict=True))
    else:
        edges = {"the stack": tables["stack_fit"]["at_prior_edge"].item()}
        met = {name: halos["sky"][halos["at_prior_edge"].str.contains(name)].tolist() for name in WEIGHED_PARAMETERS}
        if listed := [f"{name} for {some_of(skies)}" for name, skies in met.items() if skies]:
            yield f"Some posteriors lie against their prior's edge, {meaning}: {'; '.join(listed)}."
    for name, listed in edges.items():
        if listed:
            yield f"The posterior of {name} lies against its prior's edge, {meaning}: {listed}."


def undetected_notes(name: str, signal_to_noise: float) -> Iterator[str]:
    if signal_to_noise <= DETECTED:
        yield f"The S/N of {name} is {signal_to_noise:.1f} at the given place: no halo is detected securely there."


def mixing_notes(skies: pd.DataFrame) -> Iterator[str]:
    if unmixed := int(np.sum(skies["r_hat"] > MAX_R_HAT)):
        yield f"R-hat is above {MAX_R_HAT} in {unmixed} of {len(skies)} skies, so their error radii are not reliable."
    if unknown := skies["sky"][skies["r_hat"].isna() & (skies["n_halos"] > 0)].tolist():
        yield f"Not checked for {some_of(unknown)}: whether the chains agree, since R-hat is not defined there."
