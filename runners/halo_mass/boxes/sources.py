"""The stages that supply a box: what the network sees of it, and its halos."""

import math
from dataclasses import asdict, dataclass, replace
from itertools import chain

from ....specs.halo_boxes import SPLITS, BuiltinSimulation
from ....specs.halo_mass import Cosmology, HaloMassSpec
from ....store.box import Box
from ...pipeline.stage import Cost, Stage
from .box_spectrum import BoxSpectrum

STAGES = "dmreg.runners.halo_mass.stages"
SNAPSHOT_BYTES, LABEL_BYTES = 32, 7  # for each particle
WATSON_LINKING_LENGTH = 0.2
FOF_MEMBERSHIP = "all that friends-of-friends links into its group, bound or not"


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
    spectrum: BoxSpectrum = BoxSpectrum()  # noqa: RUF009 (frozen)
    has_split_gas: bool = False  # whether gas was split off the particles of its initial conditions
    pairing: Stage | None = None  # checks that a user's files are of one simulation
    unchecked: tuple[str, ...] = ()  # the checks that their headers give too little for


Sources = dict[str, list[Source]]  # by split


def coarsest_source(sources: Sources) -> Source:
    return max(chain(*sources.values()), key=lambda source: source.min_members * source.box.particle_mass)


def power_stage(cosmology: Cosmology) -> Stage:
    params = cosmology.model_dump(exclude={"A_s"})
    return Stage("linear power", f"{STAGES}.power:run", params, cost=Cost(1.5), libraries=("camb",))


def fof_source(
    spec: HaloMassSpec, label: str, number: int, box: Box, redshift: float, initial: Stage, final: Stage
) -> Source:
    halos, count = spec.halos, box.n_particles
    stage = Stage(
        f"find halos {label}",
        f"{STAGES}.halos:run",
        halos.model_dump(exclude={"mass"}),
        {"initial": initial, "final": final},
        Cost(1.5e-7 * count, 50 * count, LABEL_BYTES * count),
    )
    theory_mass = "fof" if halos.linking_length == WATSON_LINKING_LENGTH else None
    mass = f"FoF with b = {halos.linking_length:g}"
    if box.particle_mass < 0.98 * box.matter_per_particle:
        mass, theory_mass = f"{mass}, of the dark matter alone", None
    return Source(label, number, box, redshift, initial, stage, halos.min_members, mass, theory_mass, FOF_MEMBERSHIP)


def builtin_sources(spec: HaloMassSpec, simulation: BuiltinSimulation) -> Sources:
    cosmology, count = spec.cosmology, simulation.particles**3
    box = Box(simulation.box_size, count, spec.builtin_particle_mass, simulation.z_ini, cosmology.omega_m, cosmology.h)
    mesh, power = simulation.mesh or 2 * simulation.particles, power_stage(cosmology)
    shared = {"box": asdict(box), "particles": simulation.particles, "A_s": cosmology.A_s}

    def simulated(label: str, initial: Stage, redshift: float) -> Stage:
        start, end = ((1 + z) ** -0.5 for z in (simulation.z_ini, redshift))
        steps = math.ceil(simulation.steps * ((end - start) / (1 - start)))
        seconds, disk = steps * (3e-8 * count + 5e-9 * mesh**3), (SNAPSHOT_BYTES if redshift else 12) * count
        return Stage(
            f"simulate {label}" + f", to z={redshift:g}" * bool(redshift),
            f"{STAGES}.nbody:run",
            {"mesh": mesh, "steps": steps, "redshift": redshift},
            {"initial": initial},
            Cost(seconds, 130 * count + 16 * mesh**3, disk, gpu=True, steps=steps),
        )

    def source(seed: int) -> Source:
        label = f"box {seed}, A_s={cosmology.A_s:g}"
        initial = Stage(
            f"initial conditions {label}",
            f"{STAGES}.initial:run",
            shared | {"seed": seed, "order": simulation.lpt_order},
            {"power": power},
            Cost(2e-7 * count * simulation.lpt_order, 100 * count, SNAPSHOT_BYTES * count),
        )
        found = fof_source(spec, label, seed, box, 0, initial, simulated(label, initial, 0))
        # The halos are those of the unbroken run, so arms that see different redshifts stay paired.
        return replace(found, seen=simulated(label, initial, simulation.z_input)) if simulation.z_input else found

    return {split: [source(seed) for seed in simulation.boxes(split)] for split in SPLITS}
