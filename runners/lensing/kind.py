"""How a `lensing` spec becomes stages."""

import re
from collections import Counter
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path

from ...specs.errors import InputError
from ...specs.lensing import (
    Catalogue,
    DarkWorlds,
    Distribution,
    GriddedSignal,
    LensingSpec,
    Pires,
    SampledMethod,
    Simulated,
)
from ..pipeline.kind import Kind, Metric, RunStages
from ..pipeline.stage import Cost, Stage
from .arguments import (
    CheckApart,
    EvaluateHalos,
    FitModel,
    LocateHalos,
    ReadDarkWorlds,
    ReadTruth,
    RefuseFitOnTest,
    SimulateSkies,
    SkyFile,
    Training,
    WeighClusters,
)
from .assumptions import Geometry, Priors
from .kind_catalogue import Size, reading, real_catalogue, size_of, weighing_seconds

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".parquet", ".fits", ".ecsv", ".vot", ".hdf5", ".h5")
STEP_SECONDS = {"salimans": 6e-7, "murray": 3e-6, "physical": 6.5e-6}  # of one chain, on a sky of 500 galaxies
GALAXIES_IN_SKY = 500


class Stream(IntEnum):
    """Simulated skies of different streams share no random draw."""

    TEST = 0
    TRAINING = 1
    VALIDATION = 2


@dataclass(frozen=True)
class Source:
    skies: Stage
    truth: Stage | None
    count: int
    checks: tuple[Stage, ...] = ()
    size: Size | None = None  # of a real catalogue


def plan(spec: LensingSpec, seed: int) -> RunStages:
    name = f"{spec.method.type}, seed {seed}"
    scored = _source(spec, spec.skies, Stream.TEST)
    training = _training_source(spec, scored)
    fit = _fit(spec, seed, name, scored, training)
    checks = list(scored.checks)
    search_checks = []
    if training:
        checks += training.checks
        if spec.fit.skies is None:
            search_checks.append(Stage.of("check that the fit has its own skies", RefuseFitOnTest()))
        else:
            search_checks.append(_apart("fit.skies", training, scored))

    def evaluation(split: str, source: Source) -> Stage:
        is_centred = isinstance(spec.skies, Catalogue) and spec.skies.has_centres
        cost = _catalogue_cost(spec, source.size) if source.size else _cost(spec, source.count, steps=source.count)
        # Halos are found in a stage of their own, which the truth does not enter.
        if is_centred:
            found = Stage.of(f"weigh clusters, {name}", WeighClusters(fit, source.skies), cost)
        else:
            found = Stage.of(f"find halos for {split}, {name}", LocateHalos(fit, source.skies), cost)
        return Stage.of(f"{split} {name}", EvaluateHalos(found, source.truth))

    # Simulated skies say nothing about a real cluster, whose priors and noise differ.
    held_out = None if isinstance(spec.skies, Catalogue) else _source(spec, spec.validation, Stream.VALIDATION)
    if held_out:
        checks += held_out.checks
        search_checks.append(_apart("validation", held_out, scored))
    return RunStages(
        fit,
        evaluation("validation", held_out) if held_out else None,
        evaluation("test", scored),
        test_data=[scored.skies, scored.truth],
        validation_data=[held_out.skies, held_out.truth] if held_out else None,
        stochastic=spec.seeks_halos and not isinstance(spec.method, Pires | GriddedSignal),
        checks=tuple(checks),
        search_checks=tuple(search_checks),
    )


def _training_source(spec: LensingSpec, scored: Source) -> Source | None:
    if not spec.fit.priors:
        return None
    if spec.fit.skies is None:
        source = Source(scored.skies, truth=None, count=scored.count)
    else:
        source = _source(spec, spec.fit.skies, Stream.TRAINING)
    if source.count < 2 * spec.fit.folds:
        raise InputError(f"Fitting priors in {spec.fit.folds} folds needs at least {2 * spec.fit.folds} skies.")
    return source


def _fit(spec: LensingSpec, seed: int, name: str, scored: Source, source: Source | None) -> Stage:
    catalogue = None
    if isinstance(spec.skies, Catalogue):
        catalogue = real_catalogue(spec, spec.skies, scored.skies)
    training = Training(spec.fit.priors, spec.fit.folds, source.skies, source.truth) if source else None
    arguments = FitModel(spec.method, geometry_of(spec), priors_of(spec), spec.decision, seed, catalogue, training)
    if source is None:
        return Stage.of(f"set up {name}", arguments, Cost(1))
    return Stage.of(f"fit priors of {name}", arguments, _cost(spec, source.count / 2, steps=source.count))


def geometry_of(spec: LensingSpec) -> Geometry:
    return Geometry(spec.lens_redshift, spec.source_redshift, spec.lens.omega_m)


def priors_of(spec: LensingSpec) -> Priors:
    unused = spec.unused_fields()
    used = {name: prior for name, prior in spec.priors if f"priors.{name}" not in unused}
    distributions = {name: prior for name, prior in used.items() if isinstance(prior, Distribution)}
    return Priors(distributions, used.get("nfw_share"))


def _apart(field: str, seen: Source, test: Source) -> Stage:
    cost = Cost(1, memory=1e5 * (seen.count + test.count))
    return Stage.of(f"check that {field} holds no test sky", CheckApart(field, seen.skies, test.skies), cost)


def _cost(spec: LensingSpec, skies: float, steps: int) -> Cost:
    method = spec.method
    each = method.chains * method.steps * STEP_SECONDS[method.type] if isinstance(method, SampledMethod) else 0.01
    scales = isinstance(method, SampledMethod)
    return Cost(1 + 1.5 * skies * each, memory=3e8 + 5e5 * skies, disk=3e4 * skies, steps=steps, scales=scales)


def _catalogue_cost(spec: LensingSpec, size: Size) -> Cost:
    assert isinstance(spec.skies, Catalogue)
    seconds = 1 + weighing_seconds(spec, spec.skies, size)
    if spec.seeks_halos:
        seconds += _cost(spec, size.galaxies / GALAXIES_IN_SKY, steps=1).seconds
    at_once = size.galaxies / size.clusters
    return Cost(
        seconds, 3e8 + 1e3 * at_once + 1e6 * size.clusters, 100 * at_once + 6e4 * size.clusters, steps=size.clusters
    )


def _source(spec: LensingSpec, skies: Simulated | DarkWorlds | Catalogue, stream: Stream) -> Source:
    if isinstance(skies, Simulated):
        # The lens section describes the simulated universe as well as the model of it.
        arguments = SimulateSkies(skies, geometry_of(spec), stream.value)
        stage = Stage.of(f"simulate {skies.count} skies", arguments, Cost(2 + skies.count / 200))
        return Source(stage, truth=stage, count=skies.count)
    if isinstance(skies, Catalogue):
        size = size_of(skies)
        stage = reading(spec, skies, size, _stem(Path(skies.path)))
        return Source(stage, truth=None, count=1, checks=(stage,), size=size)
    return _dark_worlds(skies)


def _dark_worlds(skies: DarkWorlds) -> Source:
    other_tables = [Path(name) for name in (skies.halo_counts, skies.truth) if name]
    files = [SkyFile(_stem(file), file) for file in _sky_files(Path(skies.path), skip=other_tables)]
    halo_counts = Path(skies.halo_counts) if skies.halo_counts else None
    units: dict[str, str] = dict(sorted(skies.units.items()))
    stage = Stage.of(f"read {len(files)} skies", ReadDarkWorlds(files, halo_counts, units, skies.convention))
    if skies.truth is None:
        return Source(stage, truth=None, count=len(files), checks=(stage,))
    truth = Stage.of("read the truth", ReadTruth(stage, Path(skies.truth)))
    return Source(stage, truth, len(files), checks=(stage, truth))


def _unzipped(path: Path) -> Path:
    return Path(path.name.removesuffix(".gz"))


def _stem(path: Path) -> str:
    return _unzipped(path).stem


def _sky_files(path: Path, skip: list[Path]) -> list[Path]:
    """In the order of their numbers."""
    if not path.is_dir():
        return [path]
    files = [
        file for file in path.glob("[!.]*") if _unzipped(file).suffix.lower() in TABLE_SUFFIXES and file not in skip
    ]
    if repeated := [stem for stem, count in Counter(map(_stem, files)).items() if count > 1]:
        raise InputError(f"{path} has two files for {repeated[0]}.")
    if not files:
        raise InputError(f"{path} holds no skies: no file in it ends in {', '.join(TABLE_SUFFIXES)}.")
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(12), file.name))


# A report defines those that it uses. A key lists the spellings of one term.
TERMS = {
    "F": "The mean distance between each true halo and the reported one, in px. Lower is better.",
    "G": (
        "How much the misses share one direction: 0 if their directions cancel, and 1 if all are alike. Lower is "
        "better."
    ),
    "metric": "The score of the Observing Dark Worlds competition, F/1000 + G. Lower is better.",
    "px": "A pixel. The competition's skies are 4,200 px wide, which is 3 arcminutes.",
    "halo": "A clump of dark matter. Its gravity bends light, and so stretches the images of the galaxies behind it.",
    "sky, skies": "One field of galaxies, with their positions and shapes.",
    "salimans, murray, pires": "The three methods that won the Observing Dark Worlds competition, by their authors.",
    "gridded_signal": "A simple method that the competition gave as a benchmark. It tries a grid of places.",
    "NFW": "The Navarro–Frenk–White profile: how the density of a simulated halo falls with distance from its centre.",
    "prior": "What a method assumes of a halo before it sees the data.",
    "posterior": "How probable each position or mass of a halo is, given the data.",
    "68% and 95% regions": (
        "The areas in which a method expects a halo with those probabilities. They should hold those shares of the "
        "true halos."
    ),
    "chain": "A random walk that draws samples from the posterior. Chains that disagree have not explored all of it.",
    "R-hat": "A measure of how far chains disagree. It is 1 where they agree.",
    "shear, g": (
        "The stretch that lensing gives a galaxy's image. Its tangential part runs round the halo, and its cross part "
        "is at 45° to that."
    ),
    "Kaiser–Squires": "A way to turn shear into a map of κ, with no model of the halos.",
    "κ": "The convergence: the mass along the line of sight, in units of that which would focus the light.",
    "E mode, B mode": (
        "The two parts of a pattern of shear. Mass makes the E mode, and cannot make the swirling B mode."
    ),
    "M200c": "The mass inside the sphere whose mean density is 200 times the universe's critical density.",
    "M500c": "The mass inside the sphere whose mean density is 500 times the universe's critical density.",
    "M200m": "The mass inside the sphere whose mean density is 200 times the universe's mean density of matter.",
    "Mvir": "The virial mass: that inside the sphere whose mean density is that of a halo which has just collapsed.",
    "shape noise": "The error that comes from the galaxies' own shapes, which are far from round without lensing.",
    "large-scale structure, LSS": "The other matter along the line of sight. It lenses too, and so adds to the error.",
    "ΔΣ": "The mean mass per area inside a circle, less that on the circle. It is what tangential shear measures.",
    "stack, stacked": "The weighted mean of all the clusters' profiles, fitted as one halo.",
    "χ², dof": (
        "How far the data lie from the fit, in units of their errors, squared and summed. For a good fit it is near "
        "the degrees of freedom (dof): the number of rings, less that of the fitted quantities."
    ),
    "Msun/h": "The sun's mass (M☉) over h, the Hubble constant in units of 100 km/s/Mpc.",
    "concentration, c": "A halo's radius over that of its inner part. A higher one means a denser centre.",
    "strength": "How strongly a halo stretches galaxies, in the methods that give no mass.",
    "S/N": "The signal over the noise. A peak above 4.7 is a detection.",
    "RA, Dec": "Right ascension and declination, the coordinates on the celestial sphere, in degrees.",
    "arcmin": "An arcminute (′), 1/60 of a degree.",
    "Mpc": "A megaparsec, or 3.26 million light years.",
    "arcsec": "An arcsecond (″), 1/3,600 of a degree.",
}

KIND = Kind(
    plan=plan,
    metrics={
        "F": Metric("minimize", 20, "F [px]"),
        "G": Metric("minimize", 0.05),
        "metric": Metric("minimize", 0.05),
    },
    score=f"{__package__}.score:score",
    predictor=f"{__package__}.predict:load",
    predict_params={"halos": int, "lens_redshift": float, "source_redshift": float, "convention": str}
    | {"ra": float, "dec": float, "centre_sigma": float, "cluster": str, "source_distribution": str}
    | dict.fromkeys(("table", "columns", "units", "shapes", "response", "where", "ignore"), str),
    read_input=f"{__package__}.predict:read_input",
    figures=f"{__package__}.figures.arms:figures",
    pages=f"{__package__}.figures.pages:pages",
    terms=TERMS,
    measurements={"mass": "mass [Msun/h]", "concentration": "concentration"},
    measurement_legend="Posterior medians with 68% intervals, of the main halo or a sample's stack, in the spec's "
    "mass definition.",
    cite=("Observing Dark Worlds: Harvey et al., arXiv:1311.0704", "NFW shear: Wright and Brainerd 2000"),
)
