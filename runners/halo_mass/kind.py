"""How a `halo_mass` spec becomes stages."""

from ...specs.errors import InputError
from ...specs.halo_boxes import BuiltinSimulation
from ...specs.halo_learning import (
    IMAGE_POISSON,
    Choice,
    ImageNetwork,
    Network,
    PressSchechter,
    PreviewFof,
    channel_function,
)
from ...specs.halo_mass import HaloMassSpec
from ...specs.halo_mass import Image as ImageSection
from ..pipeline.kind import Kind, Metric, RunStages
from ..pipeline.stage import Stage
from .arguments import BoxInputs, ChannelField, Fit, FitData, Flows, ShownField, Test, Validate
from .bins import MassBins, mass_bins
from .boxes.check_stages import distinct_check, load_check, unpaired_list
from .boxes.notes import run_notes
from .boxes.sources import Source, Sources, builtin_sources, coarsest_source, least_resolved
from .boxes.theory_stages import cosmology_note, theory_stages
from .figures.terms import TERMS
from .preview.stages.planning import preview_evaluation_cost, preview_fit, preview_inputs, preview_recipe
from .recipe import Channel, Image, Part, Recipe
from .stages.costs import channel_cost, evaluation_cost, fit_cost, flows_cost

FIGURES_OF_FLOWS = {"ncp", "speeds"}
OF_CATALOGUES = ("completeness", "purity", "mass_scatter")
MOST_SHOWN_VOXELS = 128
MADE_FROM_DENSITY = {"log_density", "velocity", "poisson_velocity", IMAGE_POISSON, "shuffled_density"}


def plan(spec: HaloMassSpec, seed: int) -> RunStages:
    checks: tuple[Stage, ...] = ()
    sources = _sources(spec)
    noted_checks = [cosmology_note(sources)]
    if not isinstance(spec.simulation, BuiltinSimulation):
        loads = load_check(spec, sources)
        checks = (distinct_check(sources), loads)
        noted_checks += [unpaired_list(sources), loads]
    bins = _bins(spec, sources)
    run_name = f"{'+'.join(spec.image.channels) if spec.sees_images else spec.model.type}, seed {seed}"
    fit = _fit_stage(f"train {run_name}", spec, seed, sources, bins)

    validated = sources["validation"] or sources["train"]
    tested = sources["test"]
    test = Test(
        fit,
        _box_inputs(spec, sources, tested),
        box_numbers=[source.number for source in tested],
        theories=theory_stages(spec, tested, bins),
        shown_field=_shown_field(spec, tested[0]),
        flows=_flows_stage(tested) if FIGURES_OF_FLOWS & set(spec.figures) else None,
        figures=sorted(spec.figures),
        noted_checks=noted_checks,
    )

    boxes = [source.box for source in tested]
    test_cost = evaluation_cost(spec, boxes) if spec.sees_images else preview_evaluation_cost(boxes)
    return RunStages(
        fit,
        Stage.of(f"validation {run_name}", Validate(fit)),
        Stage.of(f"test {run_name}", test, test_cost, fit.libraries, fit.calls),
        test_data=_scored_data(tested, bins),
        validation_data=_scored_data(validated, bins),
        stochastic=_learns(spec),
        checks=checks,
        notes=tuple(run_notes(spec, sources, bins, has_theory=bool(test.theories))),
        lacks=OF_CATALOGUES if spec.sees_images else (),
    )


def recipe_of(spec: HaloMassSpec) -> Recipe:
    channels = [Channel(name, channel_function(name), name == IMAGE_POISSON) for name in spec.image.channels]
    image = Image(spec.image.size, spec.image.resolution, spec.image.window, channels)
    model = spec.model
    if isinstance(model, PressSchechter):
        return Recipe(_part(model), None, image)
    assert isinstance(model, Network)
    scored_particles = model.scored_particles if isinstance(model, ImageNetwork) else None
    return Recipe(_part(model), _part(spec.loss), image, model.symmetries, scored_particles)


def used_resolution(spec: HaloMassSpec) -> float:
    from .boxes.rounding import resolution

    return resolution(spec, [source.box.size for split in _sources(spec).values() for source in split])


def used_batch_size(spec: HaloMassSpec) -> int | None:
    from .boxes.rounding import batch_size

    return batch_size(spec, [source.box.size for source in _sources(spec)["train"]])


def _sources(spec: HaloMassSpec) -> Sources:
    if isinstance(spec.simulation, BuiltinSimulation):
        return builtin_sources(spec, spec.simulation)
    from .boxes.file_sources import file_sources  # imports numpy, which a cached built-in run does without

    return file_sources(spec, spec.simulation)


def _part(choice: Choice) -> Part:
    return Part(choice.implementation, choice.implementation_options())


def _learns(spec: HaloMassSpec) -> bool:
    return not isinstance(spec.model, PressSchechter | PreviewFof)


def _fit_stage(name: str, spec: HaloMassSpec, seed: int, sources: Sources, bins: MassBins) -> Stage:
    """A model that learns nothing is the same for every seed, so its repeats share one stage."""
    train = sources["train"]
    validation = sources["validation"]
    data = FitData(
        bins,
        final_redshift=train[0].final_redshift,
        least_resolved=least_resolved(spec, train),
        train=_box_inputs(spec, sources, train),
        validation=_box_inputs(spec, sources, validation),
    )
    if not spec.sees_images:
        return preview_fit(name, spec, preview_recipe(spec, train[0].box), seed, data, train + validation)
    arguments = (
        Fit(recipe_of(spec), spec.training, seed, data) if _learns(spec) else Fit(recipe_of(spec), None, 0, data)
    )
    cost = fit_cost(spec, [source.box for source in train + validation])
    return Stage.of(name, arguments, cost, ("torch",), calls=(spec.model.implementation, spec.loss.implementation))


def _box_inputs(spec: HaloMassSpec, sources: Sources, wanted: list[Source]) -> list[BoxInputs[Stage]]:
    if not spec.sees_images:
        return [preview_inputs(preview_recipe(spec, sources["train"][0].box), source) for source in wanted]
    return [
        BoxInputs(source.seen, source.halos, [_channel_stage(spec.image, source, name) for name in spec.image.channels])
        for source in wanted
    ]


def _shown_field(spec: HaloMassSpec, source: Source) -> ShownField[Stage]:
    """The model's first channel. A preview model has none, and is shown the density at about the particles' spacing."""
    image = spec.image
    if not spec.sees_images:
        resolution = max(source.box.spacing, source.box.size / MOST_SHOWN_VOXELS)
        image = ImageSection(resolution=resolution, channels=["density"])
    return ShownField(image.channels[0], _channel_stage(image, source, image.channels[0]))


def _channel_stage(image: ImageSection, source: Source, channel: str) -> Stage:
    function = channel_function(channel)
    voxels = image.voxels(source.box.size)
    density = _channel_stage(image, source, "density") if channel in MADE_FROM_DENSITY else None
    arguments = ChannelField(source.seen, function, voxels, image.window, density)
    cost = channel_cost(channel, source.box, voxels)
    return Stage.of(f"{channel} field {source.label}", arguments, cost, calls=(function,))


def _flows_stage(sources: list[Source]) -> Stage:
    cost = flows_cost([source.box for source in sources])
    return Stage.of("flows of the test boxes", Flows([source.seen for source in sources]), cost)


def _scored_data(sources: list[Source], bins: MassBins) -> list[object]:
    """Two runs can be compared only if this is the same for both."""
    return [[source.halos for source in sources], bins.sample_low, bins.sample_high]


def _bins(spec: HaloMassSpec, sources: Sources) -> MassBins:
    """From the least halo that every box resolves."""
    coarsest = coarsest_source(sources)
    bins = mass_bins(
        coarsest.box.particle_mass,
        coarsest.min_members,
        max(source.box.n_particles for source in sources["train"]),
        spec.sample.min_log_mass,
        spec.sample.max_log_mass,
        spec.sample.bin_width,
    )
    if bins.sample_low == bins.sample_high:
        raise InputError("No whole number of particles has a mass between sample.min_log_mass and sample.max_log_mass.")
    return bins


KIND = Kind(
    plan=plan,
    metrics={
        "mse": Metric("minimize", 0.01, "MSE of log M [dex²]"),
        "r2": Metric("maximize", 0.02, "R²"),
        "hmf_chi2": Metric("minimize", 0.1, "χ² of the mass function, a bin", judged=True),
        "completeness": Metric("maximize", 0.01, "completeness", judged=True),
        "purity": Metric("maximize", 0.01, "purity", judged=True),
        "mass_scatter": Metric("minimize", 0.005, "scatter of halo masses [dex]", judged=True),
    },
    no_skill_name="the prior",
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
    rounded={"image.resolution": f"{__name__}:used_resolution", "training.batch_size": f"{__name__}:used_batch_size"},
    counts=("parameters",),
    curve="watched_mse",
    terms=TERMS,
    cite=(
        "The method: Cosmic velocity, density and halo mass function: Insights from deep learning, arXiv:2112.14743",
        "CAMB: Lewis, Challinor and Lasenby 2000",
        "The simulator's steps: Feng et al. 2016",
    ),
)
