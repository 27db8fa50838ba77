"""The two models that make a catalogue from a preview: one only calibrates its groups, and one corrects them first."""

from dataclasses import dataclass

import numpy as np
import torch

from ....store.snapshot import Particles, Snapshot, wrap
from ..channels import Grid, voxel_velocity
from ..coverage import Coverage
from ..model import exact_convolutions, mean_square
from ..predictor import Prediction, Predictor
from ..recipe import PreviewRecipe
from ..tables.mass_function import count_halos
from .calibration import Calibration
from .features import Features, describe, in_spacings
from .groups import Candidates, Catalogue
from .network import PreviewNetwork

# A particle is linked from this probability up. It is under ½ because a halo must keep over half of its true members.
LEAST_PROBABILITY = 1 / 3
FLOW = "velocity"
FLOW_SPACINGS = 4  # the scale on which the strength of the initial ripples is measured


@dataclass(frozen=True)
class Odds:
    """What became of the training boxes' particles. With these, a catalogue says something of each particle."""

    p_inside: float  # that a particle of a predicted halo is in a true one
    p_outside: float  # the same for any other particle
    stray_log_size: float  # and then the mean log10 of that halo's mass, in particles


@dataclass(frozen=True)
class PreviewDesign:
    recipe: PreviewRecipe
    calibration: Calibration | None = None  # this and `odds` are set by the fit
    odds: Odds | None = None  # of preview_fof alone


@dataclass(frozen=True)
class Guess:
    """The network's, for each particle."""

    p_halo: np.ndarray
    log_size: np.ndarray
    candidates: Candidates


class PreviewModel(Predictor):
    design: PreviewDesign
    design_file = "preview.json"
    linking_lengths: tuple[float, ...]  # among which the calibration chooses

    def __init__(self, design: PreviewDesign, coverage: Coverage) -> None:
        super().__init__(coverage)
        self.design = design

    def predict(self, initial: Snapshot, preview: Snapshot, features: Features | None = None) -> Prediction:
        """`features` spares their calculation, where they are at hand."""
        raise NotImplementedError

    def catalogue(self, candidates: Candidates, preview: Snapshot) -> Catalogue:
        calibration = self.design.calibration
        assert calibration
        groups = candidates.link(calibration.linking_length)
        particle_mass = self.coverage.particle_mass_in(preview.box)
        mass = calibration.mass(groups.weight) * particle_mass
        return Catalogue.of(groups, mass, calibration.least_mass * particle_mass, preview)

    def _prediction(self, log_mass: np.ndarray, p_halo: np.ndarray, catalogue: Catalogue) -> Prediction:
        bins = self.coverage.bins
        # The last edge is only the mass of a training box. A larger box may hold more.
        highest = bins.sample_high if bins.sample_high < bins.edges[-1] else None
        scored = log_mass.clip(bins.sample_low, highest).astype(np.float32)
        return Prediction(scored, p_halo.astype(np.float32), count_halos(catalogue.mass, bins), catalogue)


class PreviewFof(PreviewModel):
    linking_lengths = (0.12, 0.16, 0.19, 0.22, 0.25, 0.29, 0.34, 0.4)

    def candidates(self, preview: Snapshot) -> Candidates:
        positions, size = in_spacings(preview)
        return Candidates(np.ones(len(positions), bool), positions, None, size)

    def predict(self, initial: Snapshot, preview: Snapshot, features: Features | None = None) -> Prediction:
        odds = self.design.odds
        assert odds
        catalogue = self.catalogue(self.candidates(preview), preview)
        stray_log_mass = odds.stray_log_size + np.log10(self.coverage.particle_mass_in(preview.box))
        log_masses = np.append(np.log10(catalogue.mass), stray_log_mass)
        p_halo = np.where(catalogue.halo_of >= 0, np.float32(odds.p_inside), np.float32(odds.p_outside))
        return self._prediction(log_masses.astype(np.float32)[catalogue.halo_of], p_halo, catalogue)


class PreviewCnn(PreviewModel):
    linking_lengths = (0.07, 0.13, 0.2, 0.3, 0.4)

    def __init__(self, design: PreviewDesign, coverage: Coverage) -> None:
        super().__init__(design, coverage)
        assert design.recipe.width
        self.network = PreviewNetwork(design.recipe.width)

    @torch.no_grad()
    def guess(self, features: Features) -> Guess:
        """Likely members are moved to where their halos' centres should be, which sets near halos apart."""
        count = len(features.cell)
        p_halo, log_size = np.empty((2, count), np.float32)
        moved = np.array(features.positions)
        self.eval()
        with exact_convolutions():
            for rows, outputs in self.network.everywhere(features):
                p_halo[rows] = outputs.membership.sigmoid().cpu().numpy()
                log_size[rows] = outputs.log_size.cpu().numpy()
                moved[rows] += outputs.offset.cpu().numpy()
        is_likely = p_halo > LEAST_PROBABILITY
        positions = wrap(moved.compress(is_likely, axis=0), features.size)
        return Guess(p_halo, log_size, Candidates(is_likely, positions, np.sqrt(p_halo[is_likely]), features.size))

    def predict(self, initial: Snapshot, preview: Snapshot, features: Features | None = None) -> Prediction:
        guess = self.guess(features or describe(initial, preview))
        log_mass = guess.log_size + np.float32(np.log10(self.coverage.particle_mass_in(preview.box)))
        return self._prediction(log_mass, guess.p_halo, self.catalogue(guess.candidates, preview))


def new_preview_model(design: PreviewDesign, coverage: Coverage) -> PreviewModel:
    return PreviewFof(design, coverage) if design.recipe.width is None else PreviewCnn(design, coverage)


def flow_strength(particles: Particles) -> float:
    """The rms change in km/s of the initial velocity over a few spacings. It grows as the ripples' amplitude."""
    box = particles.box
    voxels = max(2, round(box.size / box.spacing / FLOW_SPACINGS))
    return mean_square(voxel_velocity(particles, Grid(voxels)), 1) ** 0.5
