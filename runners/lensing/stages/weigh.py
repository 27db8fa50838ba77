"""Weighs the clusters whose centres are given."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ...pipeline.context import Context
from ...pipeline.tables import save_tables
from ..clusters.centred import DETECTED, weigh_targets
from ..clusters.found import Search, sky_of, weighed_tables
from ..clusters.weigher import Weigher
from ..maps import SIGNIFICANT, peak_significance
from ..model import Model
from ..tables import map_tables
from . import notes
from .cuts import Cuts
from .example import catalogue_example
from .stored import Remarks

if TYPE_CHECKING:
    from ..arguments import WeighClusters


def run(arguments: "WeighClusters[Path]", out: Path, context: Context) -> None:
    model = Model.load(arguments.fit)
    weigher = Weigher.load(arguments.fit)
    assert weigher and model.catalogue
    options = model.catalogue.options
    cuts = Cuts.load(arguments.fields)
    clusters = [cut.cluster for cut in cuts.cuts]
    targets = cuts.targets(arguments.fields)
    tables = weigh_targets(weigher, clusters, targets, options.convention, lambda done: context.report(done, {}))
    # The first that was weighed.
    number = int(tables["skies"]["n_halos"].argmax())
    first = cuts.target(arguments.fields, number)
    reading = cuts.cuts[number].reading
    assert first.galaxies and reading
    remarks = []
    peak = 0.0
    if not weigher.is_sample:
        field = weigher.field(first.cluster, first.galaxies, options.convention)
        sky = sky_of(field, options.halos, np.ones(len(field.places)))
        if options.halos not in (None, 1):
            search = Search.of(model, weigher, field, options.halos)
            (finding,) = search.model.locate([search.sky], checkpoint=context.checkpoint)
            tables = weighed_tables(search.model, weigher, field, finding)
            remarks += notes.mixing_notes(tables["skies"])
        tables |= map_tables([sky])
        peak = peak_significance(sky)
    save_tables(out, tables)

    signal_to_noise = notes.main_row(tables)["signal_to_noise"]
    is_detected = signal_to_noise > DETECTED
    name = "the stack" if weigher.is_sample else first.cluster.name
    remarks = [*notes.weighing_notes(weigher, tables), *notes.edge_notes(tables), *remarks]
    remarks += notes.undetected_notes(name, signal_to_noise)
    if not is_detected and peak > SIGNIFICANT:
        remarks.append(f"Elsewhere in the field is a peak of S/N {peak:.1f}. Check the centre, or leave it out.")
    elif not is_detected:
        remarks.append(f"Not checked for {name}: its sign convention, which only a detection can show.")
    remarks.append(f"Round {first.cluster.name}: {reading.summary}")
    has_skill = True if is_detected else None
    Remarks(remarks, has_skill, notes.measurements(tables), list(notes.findings(tables))).save(out)
    halos = tables["halos"]
    named = first.cluster.name if weigher.is_sample else ""
    catalogue_example(model.catalogue, first.galaxies, halos[halos["sky"] == first.cluster.name], named).save(out)
