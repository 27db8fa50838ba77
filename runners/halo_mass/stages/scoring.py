"""A model's predictions set against the labels of stored boxes, one box at a time."""

from collections.abc import Callable, Iterable

import numpy as np
import pandas as pd

from ...pipeline.evaluation import Rows
from ..boxes.labels import MAX_BLOCKS
from ..model import Predictor
from ..predict import occupancy
from ..prior import class_of, in_sample
from ..score import summed_rows
from ..tables import Tally
from .boxes import LabelledParticles, Region, StoredBox


class Scores:
    def __init__(self, model: Predictor) -> None:
        self.model = model
        self.tally = Tally(model.design.bins)
        self.predicted_halos = np.zeros(model.design.bins.classes - 1)  # in each mass bin, over all the boxes
        self._rows: list[Rows] = []
        self._baseline_rows: list[Rows] = []

    def add(self, stored: StoredBox, region: Region, place: int) -> None:
        """`place` is the box's, in its split."""
        model = self.model
        bins = model.design.bins
        no_input = np.array(model.design.prior.sample_mean)
        chunks = _scored_particles(stored, region, model.design.recipe.scored_particles, seed=place)
        counts = occupancy((chunk.voxel for chunk in chunks()), stored.voxels)
        prediction = model.predict(model.stack(stored.channels), counts, stored.box)
        for chunk in chunks():
            kept = in_sample(chunk.log_mass, bins)
            true = chunk.log_mass[kept]
            predicted = prediction.log_mass[chunk.voxel[kept]]
            unit = place * MAX_BLOCKS**3 + chunk.block[kept].astype(np.int64)
            mass_bin = class_of(true, bins) - 1
            self._rows.append(summed_rows(unit, mass_bin, true, predicted))
            self._baseline_rows.append(summed_rows(unit, mass_bin, true, no_input))
            self.tally.add(true, predicted)
        self.predicted_halos += prediction.halo_counts * stored.box.n_particles / max(counts.sum(), 1)

    def rows(self) -> Rows:
        return _merged(self._rows)

    def baseline_rows(self) -> Rows:
        """Those of the prior, which has no input."""
        return _merged(self._baseline_rows)


def _scored_particles(
    stored: StoredBox, region: Region, most: int | None, seed: int
) -> Callable[[], Iterable[LabelledParticles]]:
    """A pass over the particles to score. A sample is the same for every arm and repeat, so that they stay paired."""
    if most is None or (count := stored.count(region)) <= most:
        return lambda: stored.particles(region)
    chosen = np.random.default_rng(seed).choice(count, most, replace=False)
    sample = []
    for chunk in stored.particles(region):
        rows = chosen[(chosen >= 0) & (chosen < len(chunk.voxel))]
        sample.append(LabelledParticles(*(column[rows] for column in chunk)))
        chosen -= len(chunk.voxel)
    return lambda: sample


def _merged(chunks: list[Rows]) -> Rows:
    sums = pd.concat(pd.DataFrame(dict(rows)) for rows in chunks).groupby(["unit", "mass_bin"], as_index=False).sum()
    return {name: sums[name].to_numpy() for name in sums.columns}
