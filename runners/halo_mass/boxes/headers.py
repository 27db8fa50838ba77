"""Opens the files of a user's box, and refuses what their headers show to be wrong."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from ....specs.errors import InputError
from ....specs.halo_boxes import BoxFiles
from ....specs.halo_mass import HaloMassSpec
from ....store.box import Box
from ....store.formats.halos.catalogue import BY_MEMBERS, Catalogue
from ....store.formats.halos.opening import open_catalogue
from ....store.formats.snapshots.header import Units
from ....store.formats.snapshots.particles import SnapshotFile, open_snapshot

NAMES = {
    "n_particles": "number of particles",
    "size": "box size",
    "spacing": "particle spacing",
    "particle_mass": "particle mass",
}
# Codes write a snapshot at the first step past the redshift that was asked for.
TOLERANCES = {"n_particles": {"rel_tol": 0}, "redshift": {"rel_tol": 0.02, "abs_tol": 0.02}}


@dataclass(frozen=True)
class Stated:
    """A box as one file describes it."""

    file: Path
    box: Box


@dataclass(frozen=True)
class OpenedBox:
    """It has a final snapshot, a catalogue, or both."""

    initial: SnapshotFile
    final: SnapshotFile | None
    catalogue: Catalogue | None
    start: Stated
    end: Stated  # when the halos are found
    has_split_gas: bool
    unchecked: tuple[str, ...]  # the checks that the headers give too little for

    @property
    def stated_baryons(self) -> float | None:
        """Ω_b."""
        headers = (file.parts[0].header for file in (self.initial, self.final) if file)
        return next((header.baryons for header in headers if header.baryons), None)


def open_box(spec: HaloMassSpec, files: BoxFiles, units: Units) -> OpenedBox:
    catalogue = open_catalogue(Path(files.halos)) if files.halos else None
    initial = _snapshot(Path(files.initial), units)
    final = _snapshot(Path(files.final), units) if files.final else _snapshot_of(catalogue, units)
    box = initial.box
    if conflicts := [conflict.message for conflict in spec.box_conflicts(box.size, box.n_particles, box.particle_mass)]:
        raise InputError("\n".join(f"{initial.name}: {message}" for message in conflicts))
    _require_sure_units(initial, final, units)
    start = end = Stated(initial.name, box)
    unchecked = []
    has_split_gas = final is not None and _has_split_gas(initial, final)
    if final:
        end = Stated(final.name, final.box)
        masses = () if has_split_gas else ("particle_mass",)
        require_alike(start, end, "n_particles", "size", *masses, "omega_m")
        if box.h is None or final.box.h is None:
            unchecked.append("whether its two snapshots have the same h, since they do not both state it")
        else:
            require_alike(start, end, "h")
    if catalogue:
        halos = Stated(catalogue.name, _as_stated(catalogue, box, final))
        require_alike(start, halos, "size")
        if final:
            require_alike(end, halos, "redshift")
        _require_finders_mass(start, halos, final)
        end = halos
        unchecked += _unchecked_in(catalogue, spec.halos.mass)
    if end.box.redshift >= box.redshift:
        raise InputError(
            f"{end.file} does not match {initial.name}: at redshift {end.box.redshift:g}, it must be later "
            f"than `initial`, at {box.redshift:g}. Are they swapped?"
        )
    return OpenedBox(initial, final, catalogue, start, end, has_split_gas, tuple(unchecked))


def require_alike(reference: Stated, other: Stated, *fields: str) -> None:
    """Both must state each field."""
    differing = []
    for field in fields:
        expected = getattr(reference.box, field)
        value = getattr(other.box, field)
        if not math.isclose(value, expected, **TOLERANCES.get(field, {"rel_tol": 1e-3})):
            differing.append(f"its {NAMES.get(field, field)} is {value:.8g}, not {expected:.8g}")
    if differing:
        raise InputError(f"{other.file} does not match {reference.file}: {'; '.join(differing)}.")


def _require_sure_units(initial: SnapshotFile, final: SnapshotFile | None, units: Units) -> None:
    """With nothing to check the density against, lengths without h would pass for another Ω_m."""
    headers = [file.parts[0].header for file in (initial, final) if file]
    has_sure_lengths = units.length_unit or headers[0].size is None  # the particles then span the spec's box_size
    if not (units.omega_m or has_sure_lengths or any(header.units.omega_m for header in headers)):
        raise InputError(f"{initial.name} states no cosmology, so its units are unsure. Give simulation.units.omega_m.")


def _has_split_gas(initial: SnapshotFile, final: SnapshotFile) -> bool:
    """AREPO and SWIFT can make their gas at start-up, from a share of each particle's mass."""
    has_gained_gas = final.parts[0].header.has_gas and not initial.parts[0].header.has_gas
    return has_gained_gas and final.box.has_lighter_particles_than(initial.box)


def _as_stated(catalogue: Catalogue, box: Box, final: SnapshotFile | None) -> Box:
    """The box as a catalogue describes it. The snapshots give what it leaves out."""
    redshift = catalogue.redshift
    if redshift is None:
        if final is None:
            raise InputError(f"{catalogue.name} states no redshift. Add `final: SNAPSHOT`, which it was made from.")
        redshift = final.box.redshift
    size = catalogue.size if catalogue.size > 0 else box.size
    return replace(box, size=size, redshift=redshift, particle_mass=catalogue.particle_mass or box.particle_mass)


def _require_finders_mass(start: Stated, halos: Stated, final: SnapshotFile | None) -> None:
    """A finder may add the baryons' share to the dark matter's."""
    box = start.box
    mass = halos.box.particle_mass
    least = final.box.particle_mass if final else box.particle_mass
    if 0.99 * least < mass < 1.01 * max(box.matter_per_particle, box.particle_mass):
        return
    message = f"{halos.file} does not match {start.file}: its particle mass is {mass:.8g}, not {least:.8g}."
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
