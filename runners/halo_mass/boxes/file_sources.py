"""The stages that supply each box from a user's files."""

from dataclasses import replace

from ....specs.errors import InputError
from ....specs.halo_boxes import SPLITS, BoxFiles, FileSimulation
from ....specs.halo_mass import HaloMassSpec
from ....store.formats.halos.catalogue import BY_MEMBERS
from ....store.formats.snapshots.header import Units
from ....store.formats.snapshots.particles import SnapshotFile
from ...pipeline.stage import Cost, Stage
from ..arguments import CheckPairing, ReadCatalogue, ReadSnapshot
from .box_spectrum import box_spectrum
from .headers import OpenedBox, open_box, require_alike
from .sources import LABEL_BYTES, SNAPSHOT_BYTES, FilePairing, Source, Sources, distinct_numbers, fof_source


def file_sources(spec: HaloMassSpec, simulation: FileSimulation) -> Sources:
    units = Units(**simulation.units.model_dump())
    sources: Sources = {split: [] for split in SPLITS}
    first: OpenedBox | None = None
    for split in SPLITS:
        boxes = simulation.boxes(split)
        for number, files in zip(_box_numbers(boxes), boxes, strict=True):
            opened = open_box(spec, files, units)
            sources[split].append(_source(spec, files, opened, units, f"{split} box {number}", number))
            first = first or opened
            require_alike(first.start, opened.start, "spacing", "redshift")
            require_alike(first.end, opened.end, "redshift")
    return sources


def _box_numbers(boxes: list[BoxFiles]) -> list[int]:
    """Each box's {i}, or its place in the list."""
    return distinct_numbers([files.i[0] if files.i else place for place, files in enumerate(boxes)])


def _source(spec: HaloMassSpec, files: BoxFiles, opened: OpenedBox, units: Units, label: str, number: int) -> Source:
    box = opened.initial.box
    redshift = opened.end.box.redshift
    initial = _read_stage(opened.initial, units)
    if opened.catalogue:
        source = _catalogue_source(spec, opened, units, label, number, initial)
        outcome = source.halos
        outcome_file = opened.catalogue.paths[0]
    else:
        assert opened.final
        outcome = _read_stage(opened.final, units)
        outcome_file = opened.final.parts[0].path
        source = fof_source(spec, label, number, box, redshift, initial, outcome)
    pairing = CheckPairing(
        initial,
        outcome,
        outcome_is_labels=opened.catalogue is not None,
        initial_file=opened.initial.parts[0].path,
        outcome_file=outcome_file,
        redshift=redshift,
    )
    return replace(
        source,
        spectrum=box_spectrum(files, opened.stated_baryons, box.h or spec.cosmology.h, spec.cosmology.sigma_8, label),
        has_split_gas=opened.has_split_gas,
        pairing=FilePairing(Stage.of(f"check {label}", pairing, Cost(1, 5e8)), outcome_file),
        unchecked=opened.unchecked,
    )


def _catalogue_source(
    spec: HaloMassSpec, opened: OpenedBox, units: Units, label: str, number: int, initial: Stage
) -> Source:
    catalogue = opened.catalogue
    assert catalogue
    final = opened.final
    box = opened.initial.box
    redshift = opened.end.box.redshift
    if not catalogue.n_halos:
        raise InputError(f"{catalogue.name} is empty: it holds no halos at z = {redshift:g}.")
    mass = spec.halos.mass or catalogue.definitions[0]
    known = (*catalogue.definitions, BY_MEMBERS)
    if mass not in known:
        raise InputError(f"{catalogue.name} has no halos.mass {mass}. Choose from {', '.join(known)}.")
    min_members = max(spec.halos.min_members, catalogue.min_members)
    arguments = ReadCatalogue(
        initial,
        catalogue_parts=list(catalogue.paths),
        final_parts=[part.path for part in final.parts] if catalogue.needs_snapshot and final else [],
        units=units,
        mass_definition=mass,
        min_members=min_members,
        redshift=redshift,
        dark_mass=final.box.particle_mass if final else box.particle_mass,
    )
    count = box.n_particles
    cost = Cost(1e-7 * count, 19 * count + 500 * catalogue.n_halos, LABEL_BYTES * count)
    return Source(
        label,
        number,
        box,
        redshift,
        seen=initial,
        halos=Stage.of(f"read halos {label}", arguments, cost),
        min_members=min_members,
        mass=f"{catalogue.format}'s {mass}",
        theory_mass=None if mass == BY_MEMBERS else mass.removesuffix("_all"),
        membership=catalogue.membership,
    )


def _read_stage(file: SnapshotFile, units: Units) -> Stage:
    count = file.box.n_particles
    arguments = ReadSnapshot([part.path for part in file.parts], units)
    cost = Cost(2e-7 * count, 20 * count, SNAPSHOT_BYTES * count)
    return Stage.of(f"read {file.name.parent.name}/{file.name.name}", arguments, cost)
