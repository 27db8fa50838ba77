from pathlib import Path
from typing import TYPE_CHECKING

from ....specs.errors import InputError
from ....store.formats.dark_worlds import for_skies, galaxies_of, plain_sky, read_counts, read_truth
from ....store.formats.shear.catalogue import catalogue_of, open_table
from ....store.formats.shear.settings import Settings
from ....store.formats.table import read_table
from ...pipeline.context import Context
from ..clusters.field import Galaxies
from ..maps import checked_sky, checked_square_skies
from ..shear import lens_scales
from ..simulator import simulate
from ..sky import Sky
from .stored import Reading, load_skies, save_galaxies, save_skies, save_truths

if TYPE_CHECKING:
    from ..arguments import ReadCatalogue, ReadDarkWorlds, ReadTruth, SimulateSkies


def simulated(arguments: "SimulateSkies", out: Path, context: Context) -> None:
    design = arguments.design
    scales = lens_scales(arguments.geometry)
    pairs = [simulate(design, number, scales, arguments.stream) for number in range(design.count)]
    save_skies(out, [sky for sky, _ in pairs])
    save_truths(out, {sky.name: truth for sky, truth in pairs})


def dark_worlds(arguments: "ReadDarkWorlds[Path]", out: Path, context: Context) -> None:
    files: dict[str, Path] = {}
    for file in arguments.files:
        name = plain_sky(file.stem)
        if name in files:
            raise InputError(f"{file.table.parent} has two files for {name}.")
        files[name] = file.table
    counts: dict[str, int] = {}
    if arguments.halo_counts:
        counts = for_skies(read_counts(arguments.halo_counts), files, arguments.halo_counts)
    skies = [
        Sky.of(name, galaxies_of(read_table(path, "e1"), arguments.units), counts.get(name))
        for name, path in files.items()
    ]
    save_skies(out, checked_square_skies(skies, arguments.convention))


def truth(arguments: "ReadTruth[Path]", out: Path, context: Context) -> None:
    skies = load_skies(arguments.skies)
    path = arguments.table
    truths = for_skies(read_truth(path), (sky.name for sky in skies), path)
    for sky in skies:
        count = len(truths[sky.name].halos)
        if sky.halos not in (None, count):
            raise InputError(f"{path} gives {sky.name} {count} halos, but halo_counts gives it {sky.halos}.")
    save_truths(out, truths)


def catalogue(arguments: "ReadCatalogue[Path]", out: Path, context: Context) -> None:
    options = arguments.options
    settings = Settings.among(vars(options))
    found = catalogue_of(open_table(arguments.file, settings), settings, needs_redshifts=arguments.needs_redshifts)
    save_galaxies(out / "catalogue.parquet", Galaxies.of(found))
    Reading.of(found).save(out)
    save_skies(out, [checked_sky(arguments.name, found.galaxies, options.convention, options.halos)])
