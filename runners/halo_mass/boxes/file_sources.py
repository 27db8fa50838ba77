"""The stages that supply each box from a user's files."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from ....specs.errors import InputError
from ....specs.halo_boxes import SPLITS, BoxFiles, FileSimulation
from ....specs.halo_mass import HaloMassSpec
from ....store.box import Box
from ....store.formats.halos.catalogue import BY_MEMBERS, Catalogue
from ....store.formats.halos.opening import open_catalogue
from ....store.formats.snapshots.header import Units
from ....store.formats.snapshots.particles import SnapshotFile, open_snapshot
from ...pipeline.stage import Cost, Stage
from .box_spectrum import box_spectrum
from .sources import LABEL_BYTES, SNAPSHOT_BYTES, STAGES, Source, Sources, fof_source

NAMES = {
    "n_particles": "number of particles",
    "size": "box size",
    "spacing": "particle spacing",
    "particle_mass": "particle mass",
}
# Codes write a snapshot at the first step past the redshift that was asked for.
TOLERANCES = {"n_particles": {"rel_tol": 0}, "redshift": {"rel_tol": 0.02, "abs_tol": 0.02}}

Named = tuple[Path, Box]


def file_sources(spec: HaloMassSpec, simulation: FileSimulation) -> tuple[Sources, tuple[Stage, ...]]:
    """Refuses what the headers show to be wrong. The stage that it also returns checks the particles."""
    sources: Sources = {split: [] for split in SPLITS}
    inputs: dict[str, Stage | Path] = {}
    splits: list[str] = []
    first: tuple[Named, Named] | None = None
    for split in SPLITS:
        boxes = simulation.boxes(split)
        numbers = [files.i[0] if files.i else place for place, files in enumerate(boxes)]
        for number, files in zip(numbers if len(set(numbers)) == len(boxes) else range(len(boxes)), boxes, strict=True):
            source, check, ends = _source(spec, files, Units(**simulation.units.model_dump()), split, number)
            first = first or ends
            _require_alike(first[0], ends[0], "spacing", "redshift")
            _require_alike(first[1], ends[1], "redshift")
            inputs |= {f"pair {len(splits)}": check, f"file {len(splits)}": check.inputs["final file"]}
            splits.append(split)
            sources[split].append(source)
    return sources, (Stage("check that boxes differ", f"{STAGES}.check:distinct", {"splits": splits}, inputs),)


def _source(
    spec: HaloMassSpec, files: BoxFiles, units: Units, split: str, number: int
) -> tuple[Source, Stage, tuple[Named, Named]]:
    """Also gives the stage that checks the box, and its start and end as the headers describe them."""
    catalogue = open_catalogue(Path(files.halos)) if files.halos else None
    initial = _snapshot(Path(files.initial), units)
    final = _snapshot(Path(files.final), units) if files.final else _snapshot_of(catalogue, units)
    box, label, read = initial.box, f"{split} box {number}", _read(initial, units)
    if conflicts := [conflict.message for conflict in spec.box_conflicts(box.size, box.n_particles, box.particle_mass)]:
        raise InputError("\n".join(f"{initial.name}: {message}" for message in conflicts))
    # With nothing to check the density against, lengths without h would pass for another Ω_m.
    headers = [file.parts[0].header for file in (initial, final) if file]
    has_sure_lengths = units.length_unit or headers[0].size is None  # the particles then span the spec's box_size
    if not (units.omega_m or has_sure_lengths or any(header.units.omega_m for header in headers)):
        raise InputError(f"{initial.name} states no cosmology, so its units are unsure. Give simulation.units.omega_m.")
    start = end = initial.name, box
    unchecked = []
    has_split_gas = final is not None and _has_split_gas(initial, final)
    if final:
        end = final.name, final.box
        masses = () if has_split_gas else ("particle_mass",)
        _require_alike(start, end, "n_particles", "size", *masses, "omega_m")
        if box.h is None or final.box.h is None:
            unchecked.append("whether its two snapshots have the same h, since they do not both state it")
        else:
            _require_alike(start, end, "h")
    if catalogue:
        halos = catalogue.name, _as_stated(catalogue, box, final)
        _require_alike(start, halos, "size")
        _require_alike(end if final else halos, halos, "redshift")
        _require_finders_mass(start, halos, final)
        end = halos
        unchecked += _unchecked_in(catalogue, spec.halos.mass)
    if end[1].redshift >= box.redshift:
        raise InputError(
            f"{end[0]} does not match {initial.name}: at redshift {end[1].redshift:g}, it must be later "
            f"than `initial`, at {box.redshift:g}. Are they swapped?"
        )
    if catalogue:
        source = _catalogue_source(spec, label, number, box, read, catalogue, end[1].redshift, final, units)
        outcome = {"halos": source.halos, "final file": catalogue.paths[0]}
    else:
        assert final
        outcome = {"final": (read_final := _read(final, units)), "final file": final.parts[0].path}
        source = fof_source(spec, label, number, box, final.box.redshift, read, read_final)
    inputs = {"initial": read, "initial file": initial.parts[0].path} | outcome
    check = Stage(f"check {label}", f"{STAGES}.check:pair", {"redshift": end[1].redshift}, inputs, Cost(1, 5e8))
    baryons = next((header.baryons for header in headers if header.baryons), None)
    spectrum = box_spectrum(files, baryons, box.h or spec.cosmology.h, label)
    source = replace(source, spectrum=spectrum, has_split_gas=has_split_gas, pairing=check, unchecked=tuple(unchecked))
    return source, check, (start, end)


def _has_split_gas(initial: SnapshotFile, final: SnapshotFile) -> bool:
    """AREPO and SWIFT can make their gas at start-up, from a share of each particle's mass."""
    has_gained_gas = final.parts[0].header.has_gas and not initial.parts[0].header.has_gas
    return has_gained_gas and final.box.particle_mass < 0.999 * initial.box.particle_mass


def _as_stated(catalogue: Catalogue, box: Box, final: SnapshotFile | None) -> Box:
    """The box as a catalogue describes it. The snapshots give what it leaves out."""
    redshift = catalogue.redshift
    if redshift is None:
        if final is None:
            raise InputError(f"{catalogue.name} states no redshift. Add `final: SNAPSHOT`, which it was made from.")
        redshift = final.box.redshift
    size = catalogue.size if catalogue.size > 0 else box.size
    return replace(box, size=size, redshift=redshift, particle_mass=catalogue.particle_mass or box.particle_mass)


def _require_finders_mass(start: Named, halos: Named, final: SnapshotFile | None) -> None:
    """A finder may add the baryons' share to the dark matter's."""
    box, mass = start[1], halos[1].particle_mass
    least = final.box.particle_mass if final else box.particle_mass
    if 0.99 * least < mass < 1.01 * max(box.matter_per_particle, box.particle_mass):
        return
    message = f"{halos[0]} does not match {start[0]}: its particle mass is {mass:.8g}, not {least:.8g}."
    if final is None and mass < least:
        message += " If the run split off its gas at start-up, add `final: SNAPSHOT`, which shows that."
    raise InputError(message)


def _unchecked_in(catalogue: Catalogue, mass: str | None) -> Iterator[str]:
    """A catalogue that states no particle mass is checked by its groups' masses, when it is read."""
    # Members that are rows of a snapshot are looked for at their groups' centres, which tests the size too.
    if not catalogue.size > 0 and not catalogue.needs_snapshot:
        yield "its catalogue's box size, since that file states no units"
    if catalogue.redshift is None and not catalogue.needs_snapshot:
        yield "whether its catalogue is at the redshift of `final`, since that file states none"
    if not catalogue.names_masses and mass not in (None, "vir", "vir_all", BY_MEMBERS):
        yield f"whether the masses read as {mass} are so defined, since {catalogue.format}'s files do not name them"


def _catalogue_source(
    spec: HaloMassSpec,
    label: str,
    number: int,
    box: Box,
    initial: Stage,
    catalogue: Catalogue,
    redshift: float,
    final: SnapshotFile | None,
    units: Units,
) -> Source:
    if not catalogue.n_halos:
        raise InputError(f"{catalogue.name} is empty: it holds no halos at z = {redshift:g}.")
    mass, known = spec.halos.mass or catalogue.definitions[0], (*catalogue.definitions, BY_MEMBERS)
    if mass not in known:
        raise InputError(f"{catalogue.name} has no halos.mass {mass}. Choose from {', '.join(known)}.")
    least, count = max(spec.halos.min_members, catalogue.min_members), box.n_particles
    inputs = {"initial": initial} | {f"halos {place}": path for place, path in enumerate(catalogue.paths)}
    if catalogue.needs_snapshot and final:
        inputs |= {f"final {place}": part.path for place, part in enumerate(final.parts)}
    dark_mass = final.box.particle_mass if final else box.particle_mass
    stage = Stage(
        f"read halos {label}",
        f"{STAGES}.catalogue:run",
        {"mass": mass, "min_members": least, "units": vars(units), "redshift": redshift, "dark_mass": dark_mass},
        inputs,
        Cost(1e-7 * count, 19 * count + 500 * catalogue.n_halos, LABEL_BYTES * count),
    )
    theory_mass = None if mass == BY_MEMBERS else mass.removesuffix("_all")
    name = f"{catalogue.format}'s {mass}"
    return Source(label, number, box, redshift, initial, stage, least, name, theory_mass, catalogue.membership)


def _snapshot(path: Path, units: Units) -> SnapshotFile:
    file = open_snapshot(path, units)
    if not file.has_ids:
        raise InputError(f"{file.name} has no particle IDs, so its particles cannot be followed into halos.")
    return file


def _snapshot_of(catalogue: Catalogue | None, units: Units) -> SnapshotFile | None:
    """The snapshot whose rows a catalogue counts, under the name that Gadget-4 gives it."""
    if not (catalogue and catalogue.needs_snapshot):
        return None
    beside = catalogue.name.with_name(re.sub(r"^(fof_(subhalo_)?tab|groups)", "snapshot", catalogue.name.name))
    if beside == catalogue.name or not beside.is_file():
        raise InputError(f"{catalogue.name} gives its members as rows of a snapshot. Name that one as `final`.")
    return _snapshot(beside, units)


def _require_alike(reference: Named, other: Named, *fields: str) -> None:
    """Both must state each field."""
    differing = [
        f"its {NAMES.get(field, field)} is {value:.8g}, not {expected:.8g}"
        for field in fields
        for expected, value in [(getattr(reference[1], field), getattr(other[1], field))]
        if not math.isclose(value, expected, **TOLERANCES.get(field, {"rel_tol": 1e-3}))
    ]
    if differing:
        raise InputError(f"{other[0]} does not match {reference[0]}: {'; '.join(differing)}.")


def _read(file: SnapshotFile, units: Units) -> Stage:
    count = file.box.n_particles
    parts = {f"part {number}": part.path for number, part in enumerate(file.parts)}
    cost = Cost(2e-7 * count, 20 * count, SNAPSHOT_BYTES * count)
    return Stage(f"read {file.name.parent.name}/{file.name.name}", f"{STAGES}.read:run", vars(units), parts, cost)
