"""The stages that supply each box's two snapshots: from the built-in simulation, or from a user's files."""

import math
from dataclasses import asdict, dataclass
from pathlib import Path

from ...specs.errors import InputError
from ...specs.halo_mass import (
    SPLITS,
    BuiltinSimulation,
    Cosmology,
    FileSimulation,
    HaloMassSpec,
    SnapshotPair,
)
from ...store.box import Box
from ...store.formats.gadget_header import Layout, read_layout
from ..pipeline.stage import Cost, Stage

STAGES = f"{__package__}.stages"
SNAPSHOT_BYTES = 32  # for each particle


@dataclass(frozen=True)
class Source:
    label: str
    number: int  # its seed, or its place in its list: the `box` of the halos table
    box: Box
    final_redshift: float
    initial: Stage
    final: Stage


Sources = dict[str, list[Source]]  # by split


def power_stage(cosmology: Cosmology) -> Stage:
    params = cosmology.model_dump(exclude={"A_s"})
    return Stage("linear power", f"{STAGES}.power:run", params, cost=Cost(1.5), libraries=("camb",))


def builtin_sources(spec: HaloMassSpec, simulation: BuiltinSimulation) -> Sources:
    cosmology, count = spec.cosmology, simulation.particles**3
    box = Box(
        simulation.box_size,
        count,
        spec.builtin_particle_mass,
        simulation.z_ini,
        cosmology.omega_m,
        cosmology.h,
    )
    mesh, power = simulation.mesh or 2 * simulation.particles, power_stage(cosmology)
    shared = {"box": asdict(box), "particles": simulation.particles, "A_s": cosmology.A_s}
    seconds = simulation.steps * (3e-8 * count + 5e-9 * mesh**3)

    def source(seed: int) -> Source:
        label = f"box {seed}, A_s={cosmology.A_s:g}"
        initial = Stage(
            f"initial conditions {label}",
            f"{STAGES}.initial:run",
            shared | {"seed": seed},
            {"power": power},
            Cost(2e-7 * count, 100 * count, SNAPSHOT_BYTES * count),
        )
        final = Stage(
            f"simulate {label}",
            f"{STAGES}.nbody:run",
            {"mesh": mesh, "steps": simulation.steps},
            {"initial": initial},
            Cost(seconds, 120 * count + 16 * mesh**3, 12 * count, steps=simulation.steps),
        )
        return Source(label, seed, box, 0, initial, final)

    return {split: [source(seed) for seed in getattr(simulation, split)] for split in SPLITS}


def file_sources(spec: HaloMassSpec, simulation: FileSimulation) -> tuple[Sources, tuple[Stage, ...]]:
    """Refuses what the headers show to be wrong. The stages that it also returns check the particles."""
    sources: Sources = {split: [] for split in SPLITS}
    first = _layouts(simulation.train[0])
    inputs: dict[str, Stage | Path] = {}
    splits: list[str] = []
    for split in SPLITS:
        for number, pair in enumerate(getattr(simulation, split)):
            initial, final = _layouts(pair)
            _require_alike(first[0], initial, "particle_mass", "redshift", "omega_m", "h")
            _require_alike(first[1], final, "redshift")
            box = initial.box
            if conflicts := [
                conflict.message for conflict in spec.box_conflicts(box.size, box.n_particles, box.particle_mass)
            ]:
                raise InputError("\n".join(f"{initial.name}: {message}" for message in conflicts))
            label = f"{split} box {number}"
            source = Source(label, number, box, final.box.redshift, _read(initial), _read(final))
            files = {"initial file": initial.parts[0].path, "final file": final.parts[0].path}
            pair_inputs = {"initial": source.initial, "final": source.final} | files
            check = Stage(f"check {label}", f"{STAGES}.check:pair", {}, pair_inputs, Cost(2e-7 * box.n_particles))
            inputs |= {f"pair {len(splits)}": check, f"file {len(splits)}": files["final file"]}
            splits.append(split)
            sources[split].append(source)
    return sources, (Stage("check that boxes differ", f"{STAGES}.check:distinct", {"splits": splits}, inputs),)


def _layouts(pair: SnapshotPair) -> tuple[Layout, Layout]:
    initial, final = read_layout(Path(pair.initial)), read_layout(Path(pair.final))
    _require_alike(initial, final, "n_particles", "size", "particle_mass", "omega_m", "h")
    if final.box.redshift >= initial.box.redshift:
        raise InputError(
            f"{final.name} does not match {initial.name}: `final`, at redshift {final.box.redshift:g}, must be later "
            f"than `initial`, at {initial.box.redshift:g}. Are they swapped?"
        )
    return initial, final


def _require_alike(reference: Layout, other: Layout, *fields: str) -> None:
    # Codes write a snapshot at the first step past the redshift that was asked for.
    tolerances = {"n_particles": {"rel_tol": 0}, "redshift": {"rel_tol": 0.02, "abs_tol": 0.02}}
    names = {"n_particles": "number of particles", "size": "box size", "particle_mass": "particle mass"}
    differing = [
        f"its {names.get(field, field)} is {value:.8g}, not {expected:.8g}"
        for field in fields
        for expected, value in [(getattr(reference.box, field), getattr(other.box, field))]
        if not math.isclose(value, expected, **tolerances.get(field, {"rel_tol": 1e-3}))
    ]
    if differing:
        raise InputError(f"{other.name} does not match {reference.name}: {'; '.join(differing)}.")


def _read(layout: Layout) -> Stage:
    count = layout.box.n_particles
    parts = {f"part {number}": part.path for number, part in enumerate(layout.parts)}
    cost = Cost(4e-7 * count, 150 * count, SNAPSHOT_BYTES * count)
    return Stage(f"read {layout.name.parent.name}/{layout.name.name}", f"{STAGES}.read:run", {}, parts, cost)
