"""The galaxies round each given centre, cut from one catalogue or from a file each."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ....specs.errors import InputError
from ....store.formats.shear.catalogue import MIN_GALAXIES, Catalogue, has_galaxies, positions
from ....store.formats.shear.clusters import Cluster, read_clusters
from ....store.formats.shear.cutouts import read_cutouts
from ....store.formats.shear.layout import Layout
from ....store.formats.shear.settings import Settings
from ....store.formats.table import choose_source, read_pieces
from ...pipeline.context import Context
from ..clusters.centred import Target, check_signs, circle_round
from ..clusters.field import Galaxies
from ..maps import checked_sky
from .cuts import Cuts
from .stored import Reading

if TYPE_CHECKING:
    from ..arguments import CutFields


def run(arguments: "CutFields[Path]", out: Path, context: Context) -> None:
    options = arguments.options
    given = arguments.clusters
    clusters = read_clusters(given) if isinstance(given, Path) else [Cluster(**vars(given))]
    cuts = Cuts([])
    for cluster, catalogue in zip(clusters, _catalogues(arguments, clusters), strict=True):
        if isinstance(arguments.files, dict) and cluster.name not in arguments.files:
            cuts.add(out, Target(cluster, None, "it has no file"), None)
        elif catalogue is None:
            cuts.add(out, Target(cluster, None), None)
        else:
            cuts.add(out, Target(cluster, Galaxies.of(catalogue)), Reading.of(catalogue))
            if len(clusters) == 1:
                checked_sky(cluster.name, catalogue.galaxies, options.convention, options.halos)
        context.report(len(cuts.cuts), {})
    if isinstance(arguments.files, Path) and not any(cut.reading for cut in cuts.cuts):
        raise _missed(arguments.files, Settings.among(vars(options)), clusters)
    name = clusters[0].name if len(clusters) == 1 else f"The stack of {len(clusters)} clusters"
    check_signs(name, cuts.targets(out), options.convention)
    cuts.save(out)


def _missed(path: Path, settings: Settings, clusters: Sequence[Cluster]) -> InputError:
    source = choose_source(path, settings.label, lambda table: has_galaxies(table, settings))
    layout = Layout.of(source.outline, settings)
    ends = []
    for piece in read_pieces(source, [layout.roles["ra"], layout.roles["dec"]]):
        ends += np.percentile(positions(layout.labelled(piece), layout), [0, 100], axis=1).tolist()
    (west, south), (east, north) = np.percentile(ends, [0, 100], axis=0)
    first = clusters[0]
    others = ", or round any other cluster" if len(clusters) > 1 else ""
    return InputError(
        f"{path} has under {MIN_GALAXIES} galaxies with weight round {first.name} at RA {first.ra:g}, "
        f"Dec {first.dec:g}{others}. It spans RA {west:.3f} to {east:.3f} and Dec {south:.3f} to {north:.3f}."
    )


def _catalogues(arguments: "CutFields[Path]", clusters: Sequence[Cluster]) -> Iterator[Catalogue | None]:
    settings = Settings.among(vars(arguments.options))
    circles = [circle_round(cluster, arguments.radii, arguments.omega_m) for cluster in clusters]
    files = arguments.files
    if isinstance(files, Path):
        yield from (cut.catalogue for cut in read_cutouts(files, settings, circles, arguments.needs_redshifts))
        return
    for circle in circles:
        if circle.name in files:
            (cut,) = read_cutouts(files[circle.name], settings, [circle], arguments.needs_redshifts)
            yield cut.catalogue
        else:
            yield None
