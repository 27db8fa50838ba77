"""Halos that the sampler finds. Each is then weighed as a mixture over its draws of the centre and of the others."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ....specs.errors import InputError
from ....specs.lensing import Distribution
from ....store.formats.shear.catalogue import MIN_GALAXIES
from ..inference.decisions import matched
from ..model import Finding, Model
from ..shear import CONCENTRATION, MASS, X, Y
from ..sky import ARCSEC, Sky
from ..tables import TABLE_SAMPLES, result_tables
from .distances import comoving_distance, efficiency
from .field import Field
from .nfw import reduced_shear, surface_densities
from .posterior import SAMPLES
from .tables import Tables, mass_columns, profile_table, sample_columns
from .weigher import Weigher
from .weighing import Trial, Unweighable, Weighed, used_galaxies

TRIALS = 250


@dataclass(frozen=True)
class Search:
    """One field, as the sampler is to see it."""

    model: Model
    sky: Sky

    @classmethod
    def of(cls, model: Model, weigher: Weigher, field: Field, halos: int | None) -> "Search":
        cluster = field.cluster
        is_behind = field.efficiencies > 0
        if is_behind.sum() < MIN_GALAXIES:
            raise InputError(
                f"Only {is_behind.sum()} galaxies of {cluster.name} lie behind its redshift of {cluster.redshift:g}."
            )
        # The sampler's shear is that of sources at one redshift, which each galaxy's efficiency then scales.
        reference = cluster.redshift + 1
        unit = efficiency(*comoving_distance([cluster.redshift, reference], field.omega_m))
        geometry = replace(model.geometry, lens_redshift=cluster.redshift, source_redshift=reference)
        priors = model.priors
        if weigher.known:
            sigma = weigher.weighing.centre_sigma
            centre = Distribution(normal=[0, sigma]) if sigma else Distribution(fixed=0)
            priors = priors.updated({"main_x": centre, "main_y": centre})
        behind = field.only(is_behind).calibrated()
        sky = sky_of(behind, halos, behind.efficiencies / unit)
        return cls(replace(model, geometry=geometry, priors=priors, hides_masses=False), sky)


def sky_of(field: Field, halos: int | None, efficiencies: np.ndarray) -> Sky:
    places = field.places * ARCSEC
    columns = np.stack(
        [np.real(places), np.imag(places), np.real(field.shapes), np.imag(field.shapes), field.weights, efficiencies]
    )
    return Sky.of(field.cluster.name, columns, halos, (field.cluster.ra, field.cluster.dec))


def weighed_tables(model: Model, weigher: Weigher, field: Field, finding: Finding) -> Tables:
    """The sampler's tables, with the masses of its NFW halos measured anew. `model` is the Search's."""
    if model.priors.nfw_share != 1 or not len(finding.places):
        return result_tables(model, [finding])
    tables = result_tables(replace(model, hides_masses=True), [finding])
    draws = matched(finding.places, finding.samples)
    draws = draws[np.linspace(0, len(draws) - 1, TRIALS).round().astype(int)]
    rows = []
    samples = []
    reasons = []
    for number, halo in enumerate(tables["halos"].to_dict("records")):
        is_given = number == 0 and bool(weigher.known)
        place = 0j if is_given else complex(halo["x"], halo["y"])
        try:
            weighed = _weigh(weigher, replace(field, places=field.places - place), draws, number, place)
        except Unweighable as reason:
            if number == 0:
                raise InputError(f"The main halo of {field.cluster.name} cannot be weighed: {reason}.") from None
            reasons.append(f"halo {number + 1}: {reason}")
            rows.append(halo)
            continue
        masses = weighed.masses
        masses = replace(masses, at_prior_edge=[*filter(None, [halo["at_prior_edge"]]), *masses.at_prior_edge])
        rows.append(halo | mass_columns(masses, weigher.weighing.mass_definition))
        # In the order of the trials, so that one sample's halos belong together.
        kept = np.argsort(weighed.trials, kind="stable")[:: SAMPLES // TABLE_SAMPLES]
        columns = sample_columns(masses, kept, weighed.centres + place)
        samples.append(pd.DataFrame({"sky": halo["sky"], "sample": range(len(kept)), "halo": number + 1} | columns))
        if number == 0:
            tables["profile"] = profile_table(halo["sky"], weighed)
    tables["skies"]["not_weighed"] = "; ".join(reasons)
    return tables | {"halos": pd.DataFrame(rows), "samples": pd.concat(samples, ignore_index=True)}


def _weigh(weigher: Weigher, field: Field, draws: np.ndarray, number: int, place: complex) -> Weighed:
    """`field` is centred on `place`, and `draws` is (trials, halos, HALO_VALUES)."""
    used = used_galaxies(field, weigher.weighing)
    centres = (draws[..., X] + 1j * draws[..., Y]) / ARCSEC - place

    def trials() -> Iterator[Trial]:
        for halos, places in zip(draws, centres, strict=True):
            yield Trial(places[number], used.shapes - _added_by_others(used, halos, places, number))

    reach = float(abs(centres[:, number]).max())
    return weigher.balance(used, is_main=number == 0).among(trials(), reach, weigher.rng())


def _added_by_others(field: Field, halos: np.ndarray, places: np.ndarray, number: int) -> np.ndarray | float:
    """The reduced shear of all halos, less that of the one alone."""
    if len(halos) == 1:
        return 0.0
    offsets = field.places - places[:, None]
    radii = np.maximum(abs(offsets), 1e-6)
    density, excess = surface_densities(
        radii * field.mpc_per_arcsec,
        halos[:, MASS, None],
        halos[:, CONCENTRATION, None],
        field.cluster.redshift,
        field.omega_m,
    )
    per_density = field.efficiencies / field.critical_density
    shear = -excess * per_density * (offsets / radii) ** 2
    convergence = density * per_density
    return reduced_shear(shear.sum(axis=0), convergence.sum(axis=0)) - reduced_shear(shear[number], convergence[number])
