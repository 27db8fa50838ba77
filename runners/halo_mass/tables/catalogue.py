"""A predicted catalogue set against the true one, halo by halo."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ..bins import MassBins
from ..boxes.labels import Region, Targets
from ..preview.groups import Catalogue
from ..preview.matching import UNMATCHED, Matches, inherited, match_halos, of_halos
from .mass_function import Counts, count_halos, halo_classes

LARGE = 100  # particles' masses: completeness, purity and scatter are of the halos above this


@dataclass(frozen=True)
class Comparison:
    """Of one box."""

    targets: Targets
    catalogue: Catalogue
    particle_mass: float

    @cached_property
    def matches(self) -> Matches:
        return match_halos(self.targets.halo, self.targets.halo_members, self.catalogue.halo_of, self.catalogue.members)

    def counts(self, region: Region, mass: float, bins: MassBins) -> Counts:
        """`mass` is that of the region's particles."""
        true_mass = self.targets.halo_mass[self.matches.true]
        agrees = halo_classes(true_mass, bins) == halo_classes(self.catalogue.mass[self.matches.predicted], bins)
        return Counts(
            count_halos(self.targets.halo_mass[region.holds(self.targets.halo_in_slab)], bins),
            count_halos(self.catalogue.mass[region.holds(self._predicted_in_slab())], bins),
            mass,
            count_halos(true_mass[agrees & region.mask(self.targets.halo_in_slab[self.matches.true])], bins),
        )

    def sums_by_block(self, region: Region) -> pd.DataFrame:
        """Of the large halos. `found` and `real` count the true and the predicted ones that have a match.

        `error` is log10(predicted mass / true mass) of those that were found.
        """
        targets = self.targets
        matches = self.matches
        least = (LARGE + 0.5) * self.particle_mass
        true_block = of_halos(targets.block, targets.halo, len(targets.halo_mass))
        error = np.zeros(len(true_block))
        error[matches.true] = np.log10(self.catalogue.mass[matches.predicted] / targets.halo_mass[matches.true])
        is_found = np.isin(np.arange(len(true_block)), matches.true)
        true = pd.DataFrame({"block": true_block, "completeness_out_of": 1, "found": is_found, "error": error})
        true = true.assign(squared_error=error**2)[(targets.halo_mass > least) & region.mask(targets.halo_in_slab)]
        is_real = matches.partners(len(self.catalogue.mass)) != UNMATCHED
        block = self._inherited(targets.block, true_block)
        predicted = pd.DataFrame({"block": block, "purity_out_of": 1, "real": is_real})
        predicted = predicted[(self.catalogue.mass > least) & region.mask(self._predicted_in_slab())]
        sums = [table.groupby("block").sum() for table in (true, predicted)]
        return pd.concat(sums, axis=1).astype(float).fillna(0).sort_index()

    def table(self, first_true_row: int) -> pd.DataFrame:
        """The predicted halos, with the row and the mass of each one's match among the true halos of all the boxes."""
        partners = self.matches.partners(len(self.catalogue.mass))
        return self.catalogue.table().assign(
            true_halo=np.where(partners == UNMATCHED, UNMATCHED, partners + first_true_row),
            true_mass=np.append(self.targets.halo_mass, np.nan)[partners],
        )

    def _predicted_in_slab(self) -> np.ndarray:
        return self._inherited(self.targets.in_slab, self.targets.halo_in_slab)

    def _inherited(self, of_particles: np.ndarray, of_true_halos: np.ndarray) -> np.ndarray:
        return inherited(of_particles, of_true_halos, self.catalogue.halo_of, len(self.catalogue.mass), self.matches)
