"""How a `halo_mass` spec becomes stages."""

import math
from dataclasses import asdict

from ...specs.errors import InputError
from ...specs.halo_mass import BuiltinSimulation, HaloMassSpec, PaperCnn
from ..pipeline.kind import Kind, Metric, RunStages
from ..pipeline.stage import Cost, Stage
from .bins import MassBins, mass_bins
from .sources import STAGES, Source, builtin_sources, file_sources, power_stage

WATSON_LINKING_LENGTH = 0.2


def plan(spec: HaloMassSpec, seed: int) -> RunStages:
    if isinstance(spec.simulation, BuiltinSimulation):
        sources, checks = builtin_sources(spec, spec.simulation), ()
    else:
        sources, checks = file_sources(spec, spec.simulation)
    train, validation, test = sources["train"], sources["validation"], sources["test"]
    bins = _bins(spec, train)
    training_inputs = _inputs(spec, "train", train) | _inputs(spec, "validation", validation)
    fit = Stage(
        f"train {'+'.join(spec.image.channels)}, seed {seed}",
        f"{STAGES}.fit:run",
        spec.model_dump(include={"model", "loss", "image", "training"})
        | {"bins": asdict(bins), "seed": seed, "train": len(train), "validation": len(validation)},
        training_inputs,
        _fit_cost(spec, train + validation),
        libraries=("torch",),
    )
    theory, notes = _theory(spec, test[0], bins)
    test_stage = _evaluation(spec, fit, "test", test, more_inputs=theory)
    scored_range = f"{bins.sample_low:.2f} < log M"
    if bins.sample_high < bins.edges[-1]:
        scored_range += f" < {bins.sample_high:.2f}"
    return RunStages(
        fit,
        _evaluation(spec, fit, "validation", validation or train, slab=not validation),
        test_stage,
        test_data=[[_halos(spec, source) for source in test], bins.sample_low, bins.sample_high],
        validation_data=[[_halos(spec, source) for source in validation or train], bins.sample_low, bins.sample_high],
        checks=checks,
        notes=(
            f"Scored: particles that end in halos of {scored_range}, with M in Msun/h.",
            f"A halo has at least {spec.halos.min_members} particles, of {train[0].box.particle_mass:.3g} Msun/h each.",
            *notes,
        ),
    )


def _bins(spec: HaloMassSpec, train: list[Source]) -> MassBins:
    sample, most = spec.sample, max(source.box.n_particles for source in train)
    bins = mass_bins(
        train[0].box.particle_mass,
        spec.halos.min_members,
        most,
        sample.min_log_mass,
        sample.max_log_mass,
        sample.bin_width,
    )
    if bins.sample_low == bins.sample_high:
        raise InputError("No whole number of particles has a mass between sample.min_log_mass and sample.max_log_mass.")
    return bins


def _halos(spec: HaloMassSpec, source: Source) -> Stage:
    count, inputs = source.box.n_particles, {"initial": source.initial, "final": source.final}
    cost = Cost(3e-7 * count, 150 * count, 7 * count)
    return Stage(f"find halos {source.label}", f"{STAGES}.halos:run", spec.halos.model_dump(), inputs, cost)


def _inputs(spec: HaloMassSpec, split: str, sources: list[Source]) -> dict[str, Stage]:
    """Named as StoredBox reads them."""
    inputs = {}
    for number, source in enumerate(sources):
        count, voxels = source.box.n_particles, spec.image.voxels(source.box.size)
        inputs |= {
            f"{split} {number} initial": source.initial,
            f"{split} {number} halos": _halos(spec, source),
        }
        for channel in spec.image.channels:
            inputs[f"{split} {number} {channel}"] = Stage(
                f"{channel} field {source.label}",
                f"{STAGES}.channel:run",
                {"channel": channel, "voxels": voxels},
                {"initial": source.initial},
                Cost(2e-7 * count, 150 * count + 200 * voxels**3, 4 * _components(channel) * voxels**3),
            )
    return inputs


def _components(*channels: str) -> int:
    return sum(3 if "velocity" in channel else 1 for channel in channels)


def _fit_cost(spec: HaloMassSpec, sources: list[Source]) -> Cost:
    voxels = sum(spec.image.voxels(source.box.size) ** 3 for source in sources)
    memory = voxels * (8 * _components(*spec.image.channels) + 12) + sum(11 * s.box.n_particles for s in sources)
    step_seconds = 0.15 if isinstance(spec.model, PaperCnn) else 0.012
    return Cost(1 + spec.training.steps * step_seconds, 5e8 + memory, 1e6, gpu=True, steps=spec.training.steps)


def _evaluation(
    spec: HaloMassSpec,
    fit: Stage,
    split: str,
    sources: list[Source],
    slab: bool = False,
    more_inputs: dict[str, Stage] | None = None,
) -> Stage:
    voxels = spec.image.voxels(sources[0].box.size) ** 3
    box_seconds = 1e-3 * spec.model.scored_particles if isinstance(spec.model, PaperCnn) else 2e-6 * voxels
    return Stage(
        f"{split} {fit.name.removeprefix('train ')}",
        f"{STAGES}.evaluate:run",
        {"split": split, "boxes": [source.number for source in sources], "slab": slab},
        {"fit": fit} | _inputs(spec, split, sources) | (more_inputs or {}),
        Cost(box_seconds * len(sources), 1e9 + 50 * sources[0].box.n_particles, gpu=True, steps=len(sources)),
        libraries=("torch",),
    )


def _theory(spec: HaloMassSpec, source: Source, bins: MassBins) -> tuple[dict[str, Stage], list[str]]:
    """The theory stage as an input, where it applies, and what the user should know about it."""
    cosmology, box = spec.cosmology, source.box
    if spec.halos.linking_length != WATSON_LINKING_LENGTH:
        return {}, [f"No theory curve: its fit holds for a linking length of {WATSON_LINKING_LENGTH} only."]
    if not (
        math.isclose(box.omega_m, cosmology.omega_m, rel_tol=0.01) and math.isclose(box.h, cosmology.h, rel_tol=0.01)
    ):
        return {}, [
            f"No theory curve: the files have Ω_m = {box.omega_m:.4g} and h = {box.h:.4g}, but the spec's cosmology "
            f"has {cosmology.omega_m:.4g} and {cosmology.h:.4g}."
        ]
    stage = Stage(
        f"theory A_s={cosmology.A_s:g}",
        f"{STAGES}.theory:run",
        {
            "A_s": cosmology.A_s,
            "omega_m": cosmology.omega_m,
            "redshift": source.final_redshift,
            "edges": bins.edges,
        },
        {"power": power_stage(cosmology)},
        libraries=("colossus",),
    )
    assumed = f"The theory curve assumes the spec's A_s = {cosmology.A_s:g} and n_s = {cosmology.n_s:g}."
    return {"theory": stage}, [] if isinstance(spec.simulation, BuiltinSimulation) else [assumed]


KIND = Kind(
    plan=plan,
    metrics={"mse": Metric("minimize", 0.01, "MSE of log M [dex²]"), "r2": Metric("maximize", 0.02, "R²")},
    score=f"{__package__}.score:score",
    predictor=f"{__package__}.predict:load",
    predict_params={
        "box_size": float,
        "redshift": float,
        "omega_m": float,
        "h": float,
        "allow_extrapolation": bool,
    },
    figures=f"{__package__}.figures:figures",
    contrasts=f"{__package__}.score:contrasts",
    read_input=f"{__package__}.predict:read_input",
    counts=("parameters",),
    curve="watched_mse",
    cite=(
        "The method: arXiv:2112.14743",
        "CAMB: Lewis, Challinor and Lasenby 2000",
        "The simulator's steps: Feng et al. 2016",
    ),
)
