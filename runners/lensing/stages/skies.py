from pathlib import Path

import pandas as pd

from ....specs.errors import InputError
from ....store.formats.dark_worlds import for_skies, galaxies_of, plain_sky, read_counts, read_truth
from ....store.formats.shear.catalogue import catalogue_of, open_table
from ....store.formats.shear.settings import Settings
from ....store.formats.table import read_table
from ...pipeline.context import Context, Inputs, Params
from ..maps import checked_sky, checked_square_skies
from ..shear import lens_scales
from ..simulator import simulate
from ..sky import Sky
from .stored import Reading, load_skies, save_skies, save_truths


def simulated(params: Params, inputs: Inputs, out: Path, context: Context) -> None:
    design, lens = params["design"], params["lens"]
    scales = lens_scales(lens["redshift"] or 0.6, lens["source_redshift"] or 1, lens["omega_m"])
    pairs = [simulate(design, number, scales, params["stream"]) for number in range(design["count"])]
    save_skies(out, [sky for sky, _ in pairs])
    save_truths(out, {sky.name: truth for sky, truth in pairs})


def dark_worlds(params: Params, inputs: Inputs, out: Path, context: Context) -> None:
    files: dict[str, Path] = {}
    for stem in params["files"]:
        if plain_sky(stem) in files:
            raise InputError(f"{inputs[f'sky {stem}'].parent} has two files for {plain_sky(stem)}.")
        files[plain_sky(stem)] = inputs[f"sky {stem}"]
    counts = for_skies(read_counts(inputs["counts"]), files, inputs["counts"]) if "counts" in inputs else {}
    skies = [
        Sky.of(name, galaxies_of(read_table(path, "e1"), params["units"]), counts.get(name))
        for name, path in files.items()
    ]
    save_skies(out, checked_square_skies(skies, params["convention"]))


def truth(params: Params, inputs: Inputs, out: Path, context: Context) -> None:
    skies, path = load_skies(inputs["skies"]), inputs["truth"]
    truths = for_skies(read_truth(path), (sky.name for sky in skies), path)
    for sky in skies:
        if sky.halos not in (None, count := len(truths[sky.name].halos)):
            raise InputError(f"{path} gives {sky.name} {count} halos, but halo_counts gives it {sky.halos}.")
    save_truths(out, truths)


def catalogue(params: Params, inputs: Inputs, out: Path, context: Context) -> None:
    settings = Settings.among(params)
    found = catalogue_of(open_table(inputs["catalogue"], settings), settings)
    pd.DataFrame(found.galaxies).to_parquet(out / "catalogue.parquet")
    Reading(found.used, found.summary).save(out)
    save_skies(out, [checked_sky(params["name"], found.galaxies, params["convention"], params["halos"])])
