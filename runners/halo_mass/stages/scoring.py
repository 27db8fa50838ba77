"""A model's predictions set against the labels of stored boxes, one box at a time, as rows to score."""

import numpy as np
import pandas as pd

from ...pipeline.evaluation import SAMPLE, Rows
from ..boxes.labels import MAX_BLOCKS, Region
from ..coverage import Coverage
from ..prior import class_of, in_sample
from ..score import Sample, summed_rows
from ..tables.accuracy import Tally
from ..tables.mass_function import Counts, chi2_terms, judged_bins
from .boxes import PredictedBox

VALIDATION = "validation"  # in a fit's folder: the Evaluation of its held-out boxes


class Scores:
    def __init__(self, coverage: Coverage, region: Region) -> None:
        self.coverage = coverage
        self.region = region
        self.tally = Tally(coverage.bins)
        self.counts: list[Counts] = []  # of each box
        self._particles: list[Rows] = []
        self._baseline_particles: list[Rows] = []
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

    def rows(self) -> Rows:
        boxes = self._misfits([box.predicted for box in self.counts])
        samples = {Sample.PARTICLES: _merged(self._particles), Sample.BOXES: boxes}
        if self._halos:
            samples[Sample.HALOS] = pd.concat(self._halos)
        return _joined(samples)

    def baseline_rows(self) -> Rows:
        """Those of the prior, which has no input."""
        boxes = self._misfits([self.coverage.prior_counts(box.mass) for box in self.counts])
        return _joined({Sample.PARTICLES: _merged(self._baseline_particles), Sample.BOXES: boxes})

    def _misfits(self, predicted: list[np.ndarray]) -> pd.DataFrame:
        """A row for each box."""
        is_judged = judged_bins(self.counts, self.coverage.bins)
        terms = chi2_terms(np.array([box.true for box in self.counts]), np.array(predicted))[:, is_judged]
        return pd.DataFrame({"unit": np.arange(len(terms)), "chi2": terms.sum(axis=1), "bins": is_judged.sum()})


def _merged(chunks: list[Rows]) -> pd.DataFrame:
    return pd.concat(pd.DataFrame(dict(rows)) for rows in chunks).groupby(["unit", "mass_bin"], as_index=False).sum()


def _joined(samples: dict[Sample, pd.DataFrame]) -> Rows:
    """One table, in which a sample has zeros in the others' columns."""
    tables = [table.assign(**{SAMPLE: sample.value}) for sample, table in samples.items()]
    types = {name: dtype for table in tables for name, dtype in table.dtypes.items()}
    joined = pd.concat(tables).fillna(0).astype(types)
    return {name: joined[name].to_numpy() for name in joined.columns}
