"""A model's predictions set against the labels of stored boxes, one box at a time, as rows to score."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from ..boxes.labels import MAX_BLOCKS, Region
from ..coverage import Coverage
from ..prior import class_of, in_sample
from ..tables.accuracy import Tally
from ..tables.mass_function import Counts, chi2_terms, judged_bins
from ..tables.rows import Sample, summed_rows
from .boxes import PredictedBox

VALIDATION = "validation"  # in a fit's folder: the Sums of its held-out boxes

BySample = dict[Sample, pd.DataFrame]


@dataclass(frozen=True)
class Sums:
    """What an Evaluation is made of. A fit saves these, so that its key covers nothing of the pipeline."""

    model: BySample
    prior: BySample  # which has no input
    counts: dict[str, int]

    def save(self, folder: Path) -> None:
        folder.mkdir()
        (folder / "counts.json").write_text(json.dumps(self.counts))
        for side, samples in (("model", self.model), ("prior", self.prior)):
            for sample, table in samples.items():
                table.to_parquet(folder / f"{side}.{sample.name}", index=False)

    @classmethod
    def load(cls, folder: Path) -> "Sums":
        def read(side: str) -> BySample:
            paths = {sample: folder / f"{side}.{sample.name}" for sample in Sample}
            return {sample: pd.read_parquet(path) for sample, path in paths.items() if path.exists()}

        return cls(read("model"), read("prior"), json.loads((folder / "counts.json").read_bytes()))


class Scores:
    def __init__(self, coverage: Coverage, region: Region) -> None:
        self.coverage = coverage
        self.region = region
        self.tally = Tally(coverage.bins)
        self.counts: list[Counts] = []  # of each box
        self._particles: list[dict[str, np.ndarray]] = []
        self._baseline_particles: list[dict[str, np.ndarray]] = []
        self._halos: list[pd.DataFrame] = []

    def add(self, box: PredictedBox) -> None:
        bins = self.coverage.bins
        first_unit = len(self.counts) * MAX_BLOCKS**3
        self.counts.append(box.counts)
        for chunk in box.chunks():
            kept = in_sample(chunk.log_mass, bins)
            true = chunk.log_mass[kept]
            predicted = box.prediction.log_mass[chunk.site[kept]]
            unit = first_unit + chunk.block[kept].astype(np.int64)
            mass_bin = class_of(true, bins) - 1
            self._particles.append(summed_rows(unit, mass_bin, true, predicted))
            self._baseline_particles.append(
                summed_rows(unit, mass_bin, true, np.array(self.coverage.prior.sample_mean))
            )
            self.tally.add(true, predicted)
        if box.comparison:
            sums = box.comparison.sums_by_block(self.region)
            self._halos.append(sums.assign(unit=first_unit + sums.index.to_numpy(np.int64)))

    def sums(self, counts: dict[str, int]) -> Sums:
        misfits = self._misfits([box.predicted for box in self.counts])
        model = {Sample.PARTICLES: _merged(self._particles), Sample.BOXES: misfits}
        if self._halos:
            model[Sample.HALOS] = pd.concat(self._halos)
        prior_misfits = self._misfits([self.coverage.prior_counts(box.mass) for box in self.counts])
        return Sums(model, {Sample.PARTICLES: _merged(self._baseline_particles), Sample.BOXES: prior_misfits}, counts)

    def _misfits(self, predicted: list[np.ndarray]) -> pd.DataFrame:
        """A row for each box."""
        is_judged = judged_bins(self.counts, self.coverage.bins)
        terms = chi2_terms(np.array([box.true for box in self.counts]), np.array(predicted))[:, is_judged]
        return pd.DataFrame({"unit": np.arange(len(terms)), "chi2": terms.sum(axis=1), "bins": is_judged.sum()})


def _merged(chunks: list[dict[str, np.ndarray]]) -> pd.DataFrame:
    return pd.concat(map(pd.DataFrame, chunks)).groupby(["unit", "mass_bin"], as_index=False).sum()
