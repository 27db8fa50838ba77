"""Findings as tables. Lengths are in px, or for a real catalogue in arcsec west and north of its middle."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ...specs.units import MAX_HALOS
from .inference.decisions import matched
from .inference.sampler import NFW_ODDS, SKY, STATE_SHAPE
from .maps import kaiser_squires, radial_profile
from .model import Finding, Model
from .shear import CONCENTRATION, ISOTHERMAL, MASS, NFW
from .simulator import lensed
from .sky import celestial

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
    galaxies = [
        pd.DataFrame(
            finding.sky.galaxies.T / [*[finding.sky.unit] * 2, 1, 1, 1], columns=["x", "y", "e1", "e2", "weight"]
        ).assign(sky=finding.sky.name)
        for finding in shown
    ]
    tables = {"galaxies": pd.concat(galaxies, ignore_index=True), "maps": kaiser_squires(shown[0].sky)}
    if model.catalogue and len(shown[0].places):
        tables["profile"] = radial_profile(shown[0].sky, shown[0].places[0], _mean_shear(model, shown[0]))
    return tables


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
    halos["length_unit"] = "px" if sky.centre is None else "arcsec"

    r_hat, ess = finding.mixing
    odds = {f"p_{number}_halos": p for number, p in enumerate(finding.count_odds)}
    summary = (
        {"sky": sky.name, "n_galaxies": sky.galaxies.shape[1], "n_halos": count} | odds | {"r_hat": r_hat, "ess": ess}
    )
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
