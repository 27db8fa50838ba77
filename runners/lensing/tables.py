"""Findings as tables. Lengths are in px, or for a real catalogue in arcsec west and north of its middle."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from ...specs.lensing import Distribution
from ...specs.units import MAX_HALOS
from .inference.decisions import matched
from .inference.edges import edges_met
from .inference.state import NFW_ODDS, NOISE, SKY, STATE_SHAPE
from .maps import kaiser_squires, radial_profile, significance_at
from .model import Finding, Model
from .shear import AXIS_RATIO, CONCENTRATION, CORE, ISOTHERMAL, MASS, NFW, X, Y
from .simulator import lensed
from .sky import Sky, celestial

TABLE_SAMPLES = 500  # for each sky
SHOWN_SKIES = 4
LEVELS = {"low": 16, "": 50, "high": 84, "low95": 2.5, "high95": 97.5}  # percentiles


def result_tables(model: Model, findings: Sequence[Finding]) -> dict[str, pd.DataFrame]:
    parts = [_of_sky(model, finding) for finding in findings]
    tables = {name: pd.concat([part[name] for part in parts], ignore_index=True) for name in parts[0]}
    return tables if model.catalogue else tables | {"submission": _submission(findings)}


def figure_tables(model: Model, findings: Sequence[Finding]) -> dict[str, pd.DataFrame]:
    """Of a few skies, taken evenly."""
    shown = [
        findings[number] for number in np.unique(np.linspace(0, len(findings) - 1, SHOWN_SKIES).round().astype(int))
    ]
    tables = map_tables([finding.sky for finding in shown])
    if model.catalogue and len(shown[0].places):
        tables["profile"] = radial_profile(shown[0].sky, shown[0].places[0], _mean_shear(model, shown[0]))
    return tables


def map_tables(skies: Sequence[Sky]) -> dict[str, pd.DataFrame]:
    """The galaxies of each, and the maps of the first."""
    galaxies = [
        pd.DataFrame(sky.galaxies.T / [sky.unit, sky.unit, 1, 1, 1], columns=["x", "y", "e1", "e2", "weight"]).assign(
            sky=sky.name
        )
        for sky in skies
    ]
    return {"galaxies": pd.concat(galaxies, ignore_index=True), "maps": kaiser_squires(skies[0])}


def _edges_met(model: Model, finding: Finding, ordered: np.ndarray, number: int) -> Iterator[str]:
    """Of the priors of one halo in a catalogue."""
    sky = finding.sky
    halo = ordered[:, number]
    role = "main" if number == 0 else "sub"
    field = {
        f"{role}_{axis}": Distribution(uniform=ends.tolist())
        for axis, ends in zip("xy", sky.bounds / sky.unit, strict=True)
    }
    priors = field | model.priors.distributions
    states = finding.chains.reshape(-1, *STATE_SHAPE)
    samples = {f"{role}_x": halo[:, X] / sky.unit, f"{role}_y": halo[:, Y] / sky.unit, "noise": states[:, SKY, NOISE]}
    if not model.is_physical:
        samples |= {f"{role}_mass": halo[:, MASS], f"{role}_core": halo[:, CORE]}
    elif not model.hides_masses:
        is_nfw = states[:, SKY, NFW_ODDS] > 0
        samples[f"{role}_m200"] = halo[:, MASS]
        samples |= {"concentration": halo[is_nfw, CONCENTRATION], "axis_ratio": halo[~is_nfw, AXIS_RATIO]}
    for name, values in samples.items():
        if name in priors and len(values) > 1:
            yield from edges_met(name, values, priors[name])


def _quantities(model: Model, finding: Finding, ordered: np.ndarray) -> dict[str, np.ndarray]:
    """What is reported beside positions, each (samples, halos)."""
    if not model.is_physical:
        return {"strength": ordered[..., MASS] / finding.sky.unit}
    if model.hides_masses:
        return {}
    is_nfw = finding.chains[..., SKY, NFW_ODDS].reshape(-1, 1) > 0
    return {"m200c": ordered[..., MASS], "concentration": np.where(is_nfw, ordered[..., CONCENTRATION], np.nan)}


def _of_sky(model: Model, finding: Finding) -> dict[str, pd.DataFrame]:
    sky = finding.sky
    places = finding.places
    count = len(places)
    ordered = matched(places, finding.samples)
    has_posterior = len(ordered) > 1
    quantities = _quantities(model, finding, ordered)
    halos = pd.DataFrame(
        {"sky": sky.name, "halo": np.arange(1, count + 1)} | dict(zip("xy", places.T / sky.unit, strict=True))
    )
    if sky.centre is not None:
        halos["ra"], halos["dec"] = celestial(sky.centre, *places.T)
    distance = np.linalg.norm(ordered[..., :2] - places, axis=-1) / sky.unit
    for level in (68, 95):
        halos[f"radius{level}"] = np.percentile(distance, level, axis=0) if has_posterior else np.nan
    levels = LEVELS if has_posterior else {"": LEVELS[""]}
    for name, values in quantities.items():
        for suffix, level in levels.items():
            halos[f"{name}_{suffix}".rstrip("_")] = pd.DataFrame(values).quantile(level / 100).to_numpy(float)
    if sky.centre is not None:
        halos["signal_to_noise"] = np.array([significance_at(sky, place) for place in places])
        edges = [", ".join(_edges_met(model, finding, ordered, number)) for number in range(count)]
        halos["at_prior_edge"] = pd.Series(edges, dtype=str)
    halos["length_unit"] = "px" if sky.centre is None else "arcsec"

    r_hat, ess = finding.mixing
    odds = {f"p_{number}_halos": p for number, p in enumerate(finding.count_odds)}
    summary = (
        {"sky": sky.name, "n_galaxies": sky.galaxies.shape[1], "n_halos": count} | odds | {"r_hat": r_hat, "ess": ess}
    )
    if sky.centre is not None:
        summary |= dict(zip(("ra", "dec"), sky.centre, strict=True))
    tables = {"halos": halos, "skies": pd.DataFrame([summary])}
    if has_posterior:
        every = slice(None, None, len(ordered) // TABLE_SAMPLES)
        sample, halo = np.indices(ordered[every].shape[:2]).reshape(2, -1)
        values = {"x": ordered[..., 0] / sky.unit, "y": ordered[..., 1] / sky.unit} | quantities
        columns = {name: value[every].ravel().astype(np.float32) for name, value in values.items()}
        tables["samples"] = pd.DataFrame({"sky": sky.name, "sample": sample, "halo": halo + 1} | columns)
    return tables


def _submission(findings: Sequence[Finding]) -> pd.DataFrame:
    """The competition's format, in which an unused slot is 0."""
    slots = [np.pad(finding.places.ravel(), (0, 2 * MAX_HALOS - finding.places.size)) for finding in findings]
    table = pd.DataFrame(slots, columns=[f"pred_{axis}{slot}" for slot in range(1, MAX_HALOS + 1) for axis in "xy"])
    table.insert(0, "SkyId", [finding.sky.name for finding in findings])
    return table


def _mean_shear(model: Model, finding: Finding, draws: int = 40) -> np.ndarray:
    """The posterior's mean g1 + i g2 at each galaxy."""
    places = finding.sky.galaxies[:2]
    states = finding.chains.reshape(-1, *STATE_SHAPE)
    if not model.is_physical:
        return np.full(places.shape[1], np.nan, complex)
    shears = [
        lensed(
            places,
            np.zeros(1),
            state[: len(finding.places)],
            NFW if state[SKY, NFW_ODDS] > 0 else ISOTHERMAL,
            model.scales,
        )
        for state in states[:: len(states) // draws]
    ]
    return np.mean(shears, axis=0)
