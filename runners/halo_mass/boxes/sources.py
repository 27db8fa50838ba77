"""The stages that supply a box: what the network sees of it, and its halos."""

import math
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

from ....specs.halo_boxes import SPLITS, BuiltinSimulation, Cosmology, SeededBox
from ....specs.halo_mass import HaloMassSpec
from ....store.box import Box
from ...pipeline.stage import Cost, Stage
from ..arguments import FindHalos, InitialConditions, LinearPower, Simulate
from ..simulation.settings import FORCES, mesh_cells, resolved_members
from .box_spectrum import BoxSpectrum

# On disk, for each particle.
SNAPSHOT_BYTES = 32
POSITION_BYTES = 12
LABEL_BYTES = 11

WATSON_LINKING_LENGTH = 0.2
FOF_MEMBERSHIP = "all that friends-of-friends links into its group, bound or not"


@dataclass(frozen=True)
class FilePairing:
    """The check that a user's files are of one simulation."""

    stage: Stage
    outcome_file: Path  # their catalogue, or else their final snapshot


@dataclass(frozen=True)
class Source:
    label: str
    number: int  # its seed, its {i}, or its place in its list: the `box` of the halos table
    box: Box
    final_redshift: float
    seen: Stage  # a snapshot
    halos: Stage  # each particle's label
    min_members: int
    mass: str  # its definition, in words
    theory_mass: str | None  # the definition of the fit that applies to it
    membership: str  # completes "A halo's particles are"
    cosmology: Cosmology | None = None  # of a built-in box
    spectrum: BoxSpectrum = BoxSpectrum()  # noqa: RUF009 (frozen)
    has_split_gas: bool = False  # whether gas was split off the particles of its initial conditions
    pairing: FilePairing | None = None  # None for a built-in box
    unchecked: tuple[str, ...] = ()  # the checks that a user's headers give too little for


Sources = dict[str, list[Source]]  # by split


def coarsest_source(sources: Sources) -> Source:
    return max(chain(*sources.values()), key=lambda source: source.min_members * source.box.particle_mass)


def least_resolved(spec: HaloMassSpec, sources: list[Source]) -> float:
    """The log M below which the built-in force makes too few halos, or 0. Of a user's force nothing is known."""
    simulation = spec.simulation
    if not isinstance(simulation, BuiltinSimulation):
        return 0
    members = resolved_members(simulation.force, _mesh(simulation), simulation.particles, simulation.steps)
    return math.log10((members - 0.5) * max(source.box.particle_mass for source in sources))


def _mesh(simulation: BuiltinSimulation) -> int:
    asked = simulation.mesh or round(FORCES[simulation.force].cells_per_particle * simulation.particles)
    return mesh_cells(simulation.force, asked, simulation.particles)


def power_stage(cosmology: Cosmology) -> Stage:
    arguments = LinearPower(cosmology.h, cosmology.cold_matter, cosmology.omega_b, cosmology.n_s)
    return Stage.of("linear power", arguments, Cost(1.5), libraries=("camb",))


def fof_source(
    spec: HaloMassSpec, label: str, number: int, box: Box, redshift: float, initial: Stage, final: Stage
) -> Source:
    halos = spec.halos
    count = box.n_particles
    stage = Stage.of(
        f"find halos {label}",
        FindHalos(initial, final, halos.linking_length, halos.min_members),
        Cost(1.5e-7 * count, 50 * count, LABEL_BYTES * count),
    )
    theory_mass = "fof" if halos.linking_length == WATSON_LINKING_LENGTH else None
    mass = f"FoF with b = {halos.linking_length:g}"
    if box.particle_mass < 0.98 * box.matter_per_particle:
        mass += ", of the dark matter alone"
        theory_mass = None
    return Source(label, number, box, redshift, initial, stage, halos.min_members, mass, theory_mass, FOF_MEMBERSHIP)


def builtin_sources(spec: HaloMassSpec, simulation: BuiltinSimulation) -> Sources:
    sources: Sources = {}
    for split in SPLITS:
        boxes = simulation.boxes(split)
        numbers = distinct_numbers([box.seed for box in boxes])
        sources[split] = [_builtin_source(spec, simulation, *pair) for pair in zip(boxes, numbers, strict=True)]
    return sources


def distinct_numbers(numbers: list[int]) -> list[int]:
    """If two boxes of a split would share a number, all get their places in its list."""
    return numbers if len(set(numbers)) == len(numbers) else list(range(len(numbers)))


def amplitude_label(cosmology: Cosmology) -> str:
    return f"sigma_8={cosmology.sigma_8:g}" if cosmology.sigma_8 else f"A_s={cosmology.A_s:g}"


def _builtin_source(spec: HaloMassSpec, simulation: BuiltinSimulation, seeded: SeededBox, number: int) -> Source:
    cosmology = seeded.cosmology(spec.cosmology)
    count = simulation.particles**3
    mass = simulation.particle_mass(cosmology)
    box = Box(simulation.box_size, count, mass, simulation.z_ini, cosmology.matter, cosmology.h)
    own = [f"{name}={value:g}" for name, value in seeded.own_fields.items()]
    label = ", ".join(dict.fromkeys([f"box {seeded.seed}", *own, amplitude_label(cosmology)]))
    initial = Stage.of(
        f"initial conditions {label}",
        InitialConditions(
            power_stage(cosmology),
            cosmology.A_s,
            cosmology.sigma_8,
            box,
            simulation.particles,
            simulation.lpt_order,
            seeded.seed,
        ),
        Cost(2e-7 * count * simulation.lpt_order, 100 * count, SNAPSHOT_BYTES * count),
    )
    final = _simulate_stage(simulation, label, initial, simulation.z_final)
    source = replace(fof_source(spec, label, number, box, simulation.z_final, initial, final), cosmology=cosmology)
    if simulation.z_input is None:
        return source
    # The halos are those of the unbroken run, so arms that see different redshifts stay paired.
    return replace(source, seen=_simulate_stage(simulation, label, initial, simulation.z_input))


def _simulate_stage(simulation: BuiltinSimulation, label: str, initial: Stage, redshift: float) -> Stage:
    """Steps are uniform in √a, so a run that stops early takes its share of them."""
    start, end, final = ((1 + z) ** -0.5 for z in (simulation.z_ini, redshift, simulation.z_final))
    force = FORCES[simulation.force]
    steps = math.ceil((simulation.steps or force.steps) * ((end - start) / (final - start)))
    mesh = _mesh(simulation)
    count = simulation.particles**3
    cost = Cost(
        seconds=steps * (force.seconds_per_particle * count + 3.5e-9 * mesh**3),
        memory=130 * count + 8 * mesh**3,
        disk=(SNAPSHOT_BYTES if redshift else POSITION_BYTES) * count,
        gpu=force.has_gpu_path,
        steps=steps,
        gpu_memory=220 * count + 48 * mesh**3,
    )
    name = f"simulate {label}, to z={redshift:g}" if redshift else f"simulate {label}"
    return Stage.of(name, Simulate(initial, simulation.force, mesh, steps, redshift), cost)
