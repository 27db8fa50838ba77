"""How a `halo_mass` spec becomes stages."""

from ...specs.errors import InputError
from ...specs.halo_boxes import BuiltinSimulation
from ...specs.halo_learning import IMAGE_POISSON, Choice, ImageNetwork, PressSchechter, channel_function
from ...specs.halo_mass import HaloMassSpec
from ..pipeline.kind import Kind, Metric, RunStages
from ..pipeline.stage import Stage
from .arguments import BoxInputs, ChannelField, Fit, Flows, Test, Validate
from .bins import MassBins, mass_bins
from .boxes.check_stages import distinct_check, load_check, unpaired_list
from .boxes.notes import run_notes
from .boxes.sources import Source, Sources, builtin_sources, coarsest_source
from .boxes.theory_stages import cosmology_note, theory_stages
from .recipe import Channel, Image, Part, Recipe
from .stages.costs import channel_cost, evaluation_cost, fit_cost, flows_cost

FIGURES_OF_FLOWS = {"ncp", "speeds"}


def plan(spec: HaloMassSpec, seed: int) -> RunStages:
    checks: tuple[Stage, ...] = ()
    sources = _sources(spec)
    noted_checks = [cosmology_note(sources)]
    if not isinstance(spec.simulation, BuiltinSimulation):
        loads = load_check(spec, sources)
        checks = (distinct_check(sources), loads)
        noted_checks += [unpaired_list(sources), loads]
    bins = _bins(spec, sources)
    run_name = f"{'+'.join(spec.image.channels)}, seed {seed}"
    fit = _fit_stage(f"train {run_name}", spec, seed, sources, bins)

    validated = sources["validation"] or sources["train"]
    validation = Validate(fit, _box_inputs(spec, validated), only_slabs=not sources["validation"])
    tested = sources["test"]
    test = Test(
        fit,
        _box_inputs(spec, tested),
        box_numbers=[source.number for source in tested],
        theories=theory_stages(spec, tested, bins),
        flows=_flows_stage(tested) if FIGURES_OF_FLOWS & set(spec.figures) else None,
        figures=sorted(spec.figures),
        noted_checks=noted_checks,
    )

    def evaluation(split: str, arguments: Validate | Test, scored: list[Source]) -> Stage:
        cost = evaluation_cost(spec, [source.box for source in scored])
        return Stage.of(f"{split} {run_name}", arguments, cost, fit.libraries, fit.calls)

    return RunStages(
        fit,
        evaluation("validation", validation, validated),
        evaluation("test", test, tested),
        test_data=_scored_data(tested, bins),
        validation_data=_scored_data(validated, bins),
        stochastic=_learns(spec),
        checks=checks,
        notes=tuple(run_notes(spec, sources, bins, has_theory=bool(test.theories))),
    )


def recipe_of(spec: HaloMassSpec) -> Recipe:
    channels = [Channel(name, channel_function(name), name == IMAGE_POISSON) for name in spec.image.channels]
    image = Image(spec.image.size, spec.image.resolution, spec.image.window, channels)
    model = spec.model
    if isinstance(model, PressSchechter):
        return Recipe(_part(model), None, image)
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
    return not isinstance(spec.model, PressSchechter)


def _fit_stage(name: str, spec: HaloMassSpec, seed: int, sources: Sources, bins: MassBins) -> Stage:
    """A model that learns nothing is the same for every seed, so its repeats share one stage."""
    train = sources["train"]
    validation = sources["validation"]
    arguments = Fit(
        recipe_of(spec),
        training=spec.training if _learns(spec) else None,
        seed=seed if _learns(spec) else 0,
        bins=bins,
        final_redshift=train[0].final_redshift,
        train=_box_inputs(spec, train),
        validation=_box_inputs(spec, validation),
    )
    cost = fit_cost(spec, [source.box for source in train + validation])
    return Stage.of(name, arguments, cost, ("torch",), calls=(spec.model.implementation, spec.loss.implementation))


def _box_inputs(spec: HaloMassSpec, sources: list[Source]) -> list[BoxInputs[Stage]]:
    return [
        BoxInputs(source.seen, source.halos, [_channel_stage(spec, source, name) for name in spec.image.channels])
        for source in sources
    ]


def _channel_stage(spec: HaloMassSpec, source: Source, channel: str) -> Stage:
    function = channel_function(channel)
    voxels = spec.image.voxels(source.box.size)
    arguments = ChannelField(source.seen, function, voxels, spec.image.window)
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


# A report defines those that it uses. A key lists the spellings of one term.
TERMS = {
    "mse, MSE": (
        "The mean squared error of the predicted log M, over the scored particles of the test boxes. Lower is better."
    ),
    "r2, R²": (
        "The share of the variance of log M that a model explains: 1 is perfect, and 0 is no better than guessing the "
        "mean."
    ),
    "A_s": (
        "The amplitude of the ripples in the early universe's density. Ours has about 2e-9. With more, structure "
        "forms earlier."
    ),
    "Ω_m, omega_m": "The share of today's universe that is matter. Ours has about 0.3.",
    "σ8, sigma_8": (
        "The strength of the ripples in density: their typical size in spheres of radius 8 Mpc/h, had they grown "
        "until today as small ones do. Ours has about 0.8."
    ),
    "CNN": (
        "A convolutional neural network. Here it sees an image of the surroundings of a particle, and predicts the "
        "mass of the halo in which that particle ends."
    ),
    "halo": "A clump of dark matter that its own gravity holds together.",
    "particle": "A simulation follows the dark matter as many equal masses, its particles.",
    "box, boxes": (
        "One simulated cube of the universe. A model learns from the training boxes, and is scored on the test boxes."
    ),
    "image": "The small cube of a box, centred on a particle, that the network sees.",
    "log M": "The logarithm to base 10 of a halo's mass M, in Msun/h.",
    "dex": "One step in a logarithm to base 10, so a factor of ten.",
    "Msun/h, Mpc/h, h/Mpc": (
        "Masses are in suns (M☉), and lengths in megaparsecs of 3.26 million light years. Both are divided by h, the "
        "Hubble constant in units of 100 km/s/Mpc."
    ),
    "friends-of-friends, FoF": (
        "A way to find halos: particles that are nearer than a set distance belong to the same one."
    ),
    "mass function": "The number of halos in a unit of volume and of log M, written dn/dlog M.",
    "Poisson error": "The scatter that chance gives a count of n things, which is √n.",
    "d(M)": "(MSE of the baseline − MSE of the arm) / MSE of the arm, among particles whose halos have the mass M.",
    "k": "The wavenumber, 2π over a wavelength.",
    "snapshot": "The positions and velocities of all the particles at one time.",
    "redshift, z_ini, z_input, z_final": (
        "A measure of time: 0 is today, and higher is earlier. A simulation starts at z_ini, the network sees it "
        "at z_input, and its halos are found at z_final."
    ),
    "box_size": "The side of a box, in Mpc/h.",
    "resolution": "The side of one cell of an image, in Mpc/h.",
    "min_log_mass, max_log_mass": "The range of log M in which particles are scored.",
}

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
