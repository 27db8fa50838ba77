"""The stages of a real catalogue, and their costs, which follow from its number of galaxies."""

import glob
import re
from dataclasses import dataclass, fields
from pathlib import Path

from ...specs.errors import InputError
from ...specs.lensing import DEFAULT_RADII, NAME_MARK, Catalogue, LensingSpec, Physical
from ...store.formats.tables.counting import count_rows
from ..pipeline.stage import Cost, Stage
from .arguments import ComputePower, CutFields, MassModel, OneCluster, ReadCatalogue, RealCatalogue
from .assumptions import CatalogueOptions, Radii, Weighing

USUAL_GALAXIES = 15_000  # in a file that cannot say
# How many of a catalogue's galaxies lie round the centres is known only once it is read. At most these are assumed.
FIELD_GALAXIES = 50_000  # for each centre of a sample
LONE_FIELD_GALAXIES = 2_000_000
# For each galaxy:
READ_SECONDS = 4e-6
READ_BYTES = 600
CUT_BYTES = 150
STORED_BYTES = 60
WEIGH_SECONDS = 2e-6
TRIALS_SECONDS = 4e-5  # more, where the centre is uncertain
CLUSTER_SECONDS = 0.1


@dataclass(frozen=True)
class Size:
    rows: int  # of all files
    clusters: int
    galaxies: int  # in all the fields that are searched or weighed


def options_of(skies: Catalogue) -> CatalogueOptions:
    return CatalogueOptions(**skies.model_dump(include={field.name for field in fields(CatalogueOptions)}))


def weighing_of(spec: LensingSpec, skies: Catalogue) -> Weighing:
    inner, outer = skies.radii or DEFAULT_RADII
    radii = Radii(inner, outer, skies.radii_unit if skies.radii else "Mpc/h")
    return Weighing(radii, skies.centre and skies.centre.sigma, spec.lens.mass_definition, spec.lens.boost)


def size_of(skies: Catalogue) -> Size:
    files = _files(skies)
    paths = [files] if isinstance(files, Path) else files.values()
    rows = sum(count_rows(path, skies.table) or USUAL_GALAXIES for path in paths)
    clusters = (count_rows(Path(skies.clusters)) or 1) if skies.clusters else 1
    if not skies.has_centres:
        return Size(rows, clusters, rows)
    return Size(rows, clusters, min(rows, max(clusters * FIELD_GALAXIES, LONE_FIELD_GALAXIES)))


def reading(spec: LensingSpec, skies: Catalogue, size: Size, name: str) -> Stage:
    options = options_of(skies)
    path = Path(skies.path)
    title = f"read {path.name}, about {size.rows:,} galaxies"
    seconds = 1 + READ_SECONDS * size.rows
    disk = STORED_BYTES * size.galaxies
    if not skies.has_centres:
        cost = Cost(seconds, 3e8 + READ_BYTES * size.rows, disk)
        return Stage.of(title, ReadCatalogue(name, path, options, spec.has_redshift_column), cost)
    if skies.clusters:
        clusters = Path(skies.clusters)
    else:
        assert skies.centre and skies.centre.ra is not None and skies.centre.dec is not None
        clusters = OneCluster(name, skies.centre.ra, skies.centre.dec, spec.lens_redshift)
    radii = weighing_of(spec, skies).radii
    arguments = CutFields(_files(skies), clusters, options, spec.has_redshift_column, radii, spec.lens.omega_m)
    memory = 3e8 + CUT_BYTES * size.galaxies + READ_BYTES * size.galaxies / size.clusters
    return Stage.of(title, arguments, Cost(seconds, memory, disk))


def real_catalogue(spec: LensingSpec, skies: Catalogue, read: Stage) -> RealCatalogue[Stage | Path]:
    lens = spec.lens
    masses = None
    if isinstance(spec.method, Physical):
        power = None
        if lens.large_scale_structure:
            arguments = ComputePower(lens.omega_m, lens.sigma_8)
            power = Stage.of("matter power spectrum", arguments, Cost(3, 3e8, 2e4), libraries=("camb",))
        distribution = Path(lens.source_distribution) if lens.source_distribution else None
        is_sample = skies.clusters is not None
        masses = MassModel(weighing_of(spec, skies), lens.source_redshift, distribution, power, is_sample)
    return RealCatalogue(options_of(skies), read, spec.has_redshifts, skies.has_centres, masses)


def weighing_seconds(spec: LensingSpec, skies: Catalogue, size: Size) -> float:
    if not spec.has_redshifts:
        return 0
    is_fixed = skies.has_centres and not weighing_of(spec, skies).centre_sigma
    each = WEIGH_SECONDS if is_fixed else WEIGH_SECONDS + TRIALS_SECONDS
    return CLUSTER_SECONDS * size.clusters + each * size.galaxies


def _files(skies: Catalogue) -> Path | dict[str, Path]:
    """A sample's files are found by their pattern, so that a plan need not read its table."""
    if NAME_MARK not in skies.path:
        return Path(skies.path)
    first, *others = skies.path.split(NAME_MARK)
    pattern = re.escape(first) + "(?P<name>.+)" + "(?P=name)".join(map(re.escape, others))
    found = glob.glob("*".join(map(glob.escape, [first, *others])))  # noqa: PTH207 (the pattern is absolute)
    files = {match["name"]: Path(path) for path in sorted(found) if (match := re.fullmatch(pattern, path))}
    if not files:
        raise InputError(f"No file matches {skies.path}, where {NAME_MARK} is a cluster's name.")
    return files
