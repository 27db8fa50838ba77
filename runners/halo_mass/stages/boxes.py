"""A box as the fit and evaluation stages read it from the cache, and what a model predicts of it."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ....store.box import Box
from ....store.snapshot import Snapshot, pick, pieces, take
from ..boxes.labels import Region, Targets
from ..fourier import cell_index
from ..model import FieldPredictor, occupancy
from ..predictor import Prediction, Predictor
from ..preview.features import Features
from ..preview.model import PreviewCnn, PreviewModel
from ..tables.catalogue import Comparison
from ..tables.mass_function import Counts, count_halos

if TYPE_CHECKING:
    from ..arguments import BoxInputs


class LabelledParticles(NamedTuple):
    site: np.ndarray  # (n,): where a Prediction holds their values
    log_mass: np.ndarray
    block: np.ndarray


Chunks = Callable[[], Iterable[LabelledParticles]]  # each call is a new pass


@dataclass(frozen=True)
class StoredBox:
    inputs: "BoxInputs[Path]"

    @cached_property
    def seen(self) -> Snapshot:
        return Snapshot.load(self.inputs.seen)

    @cached_property
    def targets(self) -> Targets:
        return Targets.load(self.inputs.halos)

    @cached_property
    def channels(self) -> list[np.ndarray]:
        return [np.load(folder / "field.npy") for folder in self.inputs.channels]

    @property
    def preview(self) -> Snapshot:
        assert self.inputs.preview
        return Snapshot.load(self.inputs.preview)

    @property
    def features(self) -> Features:
        assert self.inputs.features
        return Features.load(self.inputs.features)

    @property
    def box(self) -> Box:
        return self.seen.box

    @property
    def voxels(self) -> int:
        return self.channels[0].shape[-1]

    def count(self, region: Region) -> int:
        if region is Region.WHOLE_BOX:
            return self.box.n_particles
        return sum(int(region.mask(take(self.targets.in_slab, rows)).sum()) for rows in pieces(self.box.n_particles))

    def particles(self, region: Region) -> Iterator[LabelledParticles]:
        """A chunk at a time."""
        for rows in pieces(self.box.n_particles):
            kept = region.holds(take(self.targets.in_slab, rows))
            site = np.arange(rows.start, rows.stop) if self.inputs.preview else self._voxel(self.seen.positions, rows)
            log_mass = take(self.targets.log_mass, rows)
            block = take(self.targets.block, rows)
            yield LabelledParticles(site[kept], log_mass[kept], block[kept])

    def voxels_of(self, rows: np.ndarray) -> np.ndarray:
        """For any rows, in any order."""
        distinct, places = np.unique(rows, return_inverse=True)
        return cell_index(pick(self.seen.positions, distinct), self.box.size, self.voxels)[places]

    def _voxel(self, positions: np.ndarray, rows: slice) -> np.ndarray:
        return cell_index(take(positions, rows), self.box.size, self.voxels)


@dataclass(frozen=True)
class PredictedBox:
    """A prediction for one region of a stored box, beside its truth."""

    prediction: Prediction
    chunks: Chunks  # the particles that were predicted
    counts: Counts
    comparison: Comparison | None  # of a catalogue

    @classmethod
    def of(cls, model: Predictor, stored: StoredBox, region: Region, place: int) -> "PredictedBox":
        """`place` is the box's, in its split."""
        bins = model.coverage.bins
        targets = stored.targets
        n_particles = stored.count(region)
        particle_mass = model.coverage.particle_mass_in(stored.box)
        mass = n_particles * particle_mass
        if isinstance(model, PreviewModel):
            features = stored.features if isinstance(model, PreviewCnn) else None
            prediction = model.predict(stored.seen, stored.preview, features)
            assert prediction.catalogue
            comparison = Comparison(targets, prediction.catalogue, particle_mass)
            return cls(prediction, lambda: stored.particles(region), comparison.counts(region, mass, bins), comparison)
        assert isinstance(model, FieldPredictor)
        chunks = _scored_particles(stored, region, model.design.recipe.scored_particles, seed=place)
        occupied = occupancy((chunk.site for chunk in chunks()), stored.voxels)
        prediction = model.predict(model.stack(stored.channels), occupied, stored.box)
        true = count_halos(targets.halo_mass[region.holds(targets.halo_in_slab)], bins)
        predicted = prediction.halo_counts * n_particles / max(occupied.sum(), 1)
        return cls(prediction, chunks, Counts(true, predicted, mass), None)


def _scored_particles(stored: StoredBox, region: Region, most: int | None, seed: int) -> Chunks:
    """A sample is the same for every arm and repeat, so that they stay paired."""
    if most is None or (count := stored.count(region)) <= most:
        return lambda: stored.particles(region)
    chosen = np.random.default_rng(seed).choice(count, most, replace=False)
    sample = []
    for chunk in stored.particles(region):
        rows = chosen[(chosen >= 0) & (chosen < len(chunk.site))]
        sample.append(LabelledParticles(*(column[rows] for column in chunk)))
        chosen -= len(chunk.site)
    return lambda: sample
