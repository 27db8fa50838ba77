"""How a `halo_mass` spec becomes stages."""

from dataclasses import asdict
from itertools import chain

from ...specs.errors import InputError
from ...specs.halo_boxes import BuiltinSimulation
from ...specs.halo_learning import IMAGE_POISSON, ImageNetwork, PaperCnn, PressSchechter, channel_function
from ...specs.halo_mass import MIN_IMAGE_SIZE, PAPER_CNN_MIN_SIZE, HaloMassSpec
from ..pipeline.kind import Kind, Metric, RunStages
from ..pipeline.stage import Cost, Stage
from .bins import MassBins, mass_bins
from .boxes.notes import run_notes
from .boxes.sources import STAGES, Source, builtin_sources, coarsest_source
from .boxes.theory_stages import theory_stage

CHUNK_BYTES = 4e8  # of a stage that goes through the particles


def plan(spec: HaloMassSpec, seed: int) -> RunStages:
    if isinstance(spec.simulation, BuiltinSimulation):
        sources, checks = builtin_sources(spec, spec.simulation), ()
    else:
        from .boxes.file_sources import file_sources  # imports numpy, which a cached built-in run does without

        sources, checks = file_sources(spec, spec.simulation)
    train, validation, test = sources["train"], sources["validation"], sources["test"]
    bins, learns = _bins(spec, train, coarsest_source(sources)), not isinstance(spec.model, PressSchechter)
    functions = [channel_function(name) for name in spec.image.channels]
    fit = Stage(
        f"train {'+'.join(spec.image.channels)}, seed {seed}",
        f"{STAGES}.fit:run",
        {
            "model": spec.model.resolved(),
            "loss": spec.loss.resolved() if learns else {},
            "training": spec.training.model_dump() if learns else {},
            "seed": seed * learns,
            "image": spec.image.model_dump() | {"functions": functions},
            "bins": asdict(bins),
            "final_redshift": train[0].final_redshift,
            "train": len(train),
            "validation": len(validation),
        },
        _inputs(spec, "train", train) | _inputs(spec, "validation", validation),
        _fit_cost(spec, train + validation),
        libraries=("torch",),
        calls=(spec.model.implementation, spec.loss.implementation),
    )
    theories = [theory_stage(spec, source, bins) for source in test]
    further = {f"theory {number}": stage for number, stage in enumerate(theories) if stage and all(theories)}
    if {"ncp", "speeds"} & set(spec.figures):
        seen, count = {str(number): source.seen for number, source in enumerate(test)}, _particles(test)
        further["flows"] = Stage("flows of the test boxes", f"{STAGES}.flows:run", {}, seen, Cost(6e-7 * count, 1e9))
    if pairings := {source.label: source.pairing for source in chain(*sources.values()) if source.pairing}:
        params = {"boxes": list(pairings)}
        further["unpaired"] = Stage("list unchecked boxes", f"{STAGES}.check:unpaired", params, pairings)
    if not isinstance(spec.simulation, BuiltinSimulation):
        further["loads"] = _load_check(spec, train + validation + test)
        checks = (*checks, further["loads"])
    return RunStages(
        fit,
        _evaluation(spec, fit, "validation", validation or train, {"slab": not validation}, {}),
        _evaluation(spec, fit, "test", test, {"slab": False, "figures": sorted(spec.figures)}, further),
        test_data=_scored(test, bins),
        validation_data=_scored(validation or train, bins),
        stochastic=learns,
        checks=checks,
        notes=tuple(run_notes(spec, sources, bins, has_theory=all(theories))),
    )


def _load_check(spec: HaloMassSpec, sources: list[Source]) -> Stage:
    measured = {
        source.label: Stage(
            f"measure the load of {source.label}",
            f"{STAGES}.loads:measure",
            inputs={"seen": source.seen},
            cost=Cost(0.3 + 2e-8 * source.box.n_particles, CHUNK_BYTES),
        )
        for source in sources
    }
    params = {
        "boxes": list(measured),
        "resolution": spec.image.resolution,
        "image_size": spec.image.size,
        "least_image_size": PAPER_CNN_MIN_SIZE if isinstance(spec.model, PaperCnn) else MIN_IMAGE_SIZE,
        "channels": spec.image.channels,
        "narrowest_box": min(source.box.size for source in sources),
    }
    return Stage("check the particle loads", f"{STAGES}.loads:judge", params, measured)


def _scored(sources: list[Source], bins: MassBins) -> list[object]:
    return [[source.halos for source in sources], bins.sample_low, bins.sample_high]


def _particles(sources: list[Source]) -> int:
    return sum(source.box.n_particles for source in sources)


def _bins(spec: HaloMassSpec, train: list[Source], coarsest: Source) -> MassBins:
    """From the least halo that every box resolves."""
    sample, most = spec.sample, max(source.box.n_particles for source in train)
    bins = mass_bins(
        coarsest.box.particle_mass,
        coarsest.min_members,
        most,
        sample.min_log_mass,
        sample.max_log_mass,
        sample.bin_width,
    )
    if bins.sample_low == bins.sample_high:
        raise InputError("No whole number of particles has a mass between sample.min_log_mass and sample.max_log_mass.")
    return bins


def _inputs(spec: HaloMassSpec, split: str, sources: list[Source]) -> dict[str, Stage]:
    """Named as StoredBox reads them."""
    inputs = {}
    for number, source in enumerate(sources):
        count, voxels = source.box.n_particles, spec.image.voxels(source.box.size)
        inputs |= {f"{split} {number} seen": source.seen, f"{split} {number} halos": source.halos}
        for channel in spec.image.channels:
            components = _components(channel)
            inputs[f"{split} {number} {channel}"] = Stage(
                f"{channel} field {source.label}",
                f"{STAGES}.channel:run",
                {"function": channel_function(channel), "voxels": voxels, "window": spec.image.window},
                {"seen": source.seen},
                Cost(2e-7 * count * components, CHUNK_BYTES + 150 * components * voxels**3, 4 * components * voxels**3),
                calls=(channel_function(channel),),
            )
    return inputs


def _components(*channels: str) -> int:
    return sum(3 if "velocity" in channel and channel != IMAGE_POISSON else 1 for channel in channels)


def _step_seconds(spec: HaloMassSpec) -> float:
    """Scaled from the default of each network."""
    model, size, batch = spec.model, spec.image.size / 15, spec.training.batch_size
    if isinstance(model, PressSchechter):
        return 0
    if isinstance(model, PaperCnn):
        return 0.15 * size**3 * (batch or 64) / 64
    width = (getattr(model, "width", 16) / 16) ** 1.5
    if isinstance(model, ImageNetwork):
        return (0.05 if IMAGE_POISSON in spec.image.channels else 0.015) * size**3 * width * (batch or 128) / 128
    return 0.012 * size**1.7 * width * (batch or 2048) / 2048


def _fit_cost(spec: HaloMassSpec, sources: list[Source]) -> Cost:
    voxels = sum(spec.image.voxels(source.box.size) ** 3 for source in sources)
    seconds = 1 + 2e-8 * _particles(sources) + spec.training.steps * _step_seconds(spec)
    memory = 2 * CHUNK_BYTES + voxels * (8 * _components(*spec.image.channels) + 16)
    return Cost(seconds, memory, 1e6, gpu=True, steps=spec.training.steps)


def _evaluation(
    spec: HaloMassSpec, fit: Stage, split: str, sources: list[Source], params: dict[str, object], more: dict[str, Stage]
) -> Stage:
    model, voxels = spec.model, max(spec.image.voxels(source.box.size) for source in sources) ** 3
    passes = model.scored_particles / 150 if isinstance(model, ImageNetwork) else voxels / 15_000
    seconds = getattr(model, "symmetries", 1) * passes * (_step_seconds(spec) or 0.02) * len(sources)
    memory = 2 * CHUNK_BYTES + voxels * (80 if getattr(model, "symmetries", 1) == 1 else 400)
    return Stage(
        f"{split} {fit.name.removeprefix('train ')}",
        f"{STAGES}.evaluate:run",
        {"split": split, "boxes": [source.number for source in sources]} | params,
        {"fit": fit} | _inputs(spec, split, sources) | more,
        Cost(seconds + 1e-7 * _particles(sources), memory, gpu=True, steps=len(sources)),
        libraries=("torch",),
        calls=fit.calls,
    )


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
        "length_unit": float,
        "mass_unit": float,
        "velocity_unit": float,
        "allow_extrapolation": bool,
    },
    figures=f"{__package__}.figures.arms:figures",
    overview=f"{__package__}.figures.arms:overview",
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
