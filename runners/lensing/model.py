"""A method with its priors: the model of a run."""

import hashlib
import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter

from ...specs.lensing import GriddedSignal, Method, Murray, Physical, Pires, SampledMethod
from ...specs.units import MAX_HALOS
from ...store.files import digest, write_atomically
from ...store.formats.shear.settings import Settings
from ..numerics.threads import parallel_map, thread_count
from .assumptions import CatalogueOptions, Geometry, Priors
from .inference.decisions import least_distance, least_metric, matched
from .inference.diagnostics import UNKNOWN_MIXING, Mixing, mixing
from .inference.point_methods import gridded_signal, pires, random_halos
from .inference.priors import quantile_tables
from .inference.sampler import run_chain
from .inference.state import COUNT, SKY, STATE_SHAPE, Target
from .shear import LENSED, LINEAR, MASS, REDUCED, lens_scales
from .sky import Sky

SAMPLES = 2000  # kept for each sky
BETAS = np.array([1, 0.5, 0.25])  # the inverse temperatures of parallel tempering
COUNTS = np.arange(MAX_HALOS + 1)  # of halos in a sky
MAX_R_HAT = 1.1
GROWTH = 4  # of the steps, each time that a sky is sampled anew
SECURE = 0.99  # a Bayes factor of 33 for the first halo, which noise can reach in 3% of skies at most


def count_odds(chains: np.ndarray) -> np.ndarray:
    """The probability of 0 to 3 halos. It is a median over chains, so one that missed a halo cannot veto it."""
    at_most = np.median(np.mean(chains[:, :, SKY, COUNT, None] < COUNTS + 1, axis=1), axis=0)
    return np.diff(at_most, prepend=0)


def certain_odds(count: int) -> np.ndarray:
    return np.where(count == COUNTS, 1.0, 0.0)


def secure_count(odds: np.ndarray) -> int:
    """The most halos that are there with probability SECURE. The likeliest count would often be a guess in noise."""
    return int(np.sum(1 - odds.cumsum() >= SECURE))


@dataclass(frozen=True)
class Finding:
    sky: Sky
    chains: np.ndarray  # (chain, draw, *STATE_SHAPE); a method with no posterior has one draw
    count_odds: np.ndarray  # the probability of 0 to 3 halos
    places: np.ndarray  # (halos, 2) px

    @property
    def samples(self) -> np.ndarray:
        """(samples, halos, HALO_VALUES)."""
        return self.chains.reshape(-1, *STATE_SHAPE)[:, : secure_count(self.count_odds)]

    @property
    def mixing(self) -> Mixing:
        """R-hat and the effective sample size of the halos' positions and masses."""
        watched = matched(self.places, self.samples)[..., : MASS + 1]
        if len(watched) == 1:
            return UNKNOWN_MIXING
        return mixing(watched.reshape(*self.chains.shape[:2], 3 * len(self.places)))


@dataclass(frozen=True)
class OwnCatalogue:
    """The real catalogue that a model was made for."""

    options: CatalogueOptions
    fingerprint: str  # of its sky
    used: dict[str, str]  # the column of each role

    @property
    def settings(self) -> Settings:
        return Settings.among(vars(self.options))


@dataclass(frozen=True)
class Model:
    method: Method
    geometry: Geometry
    priors: Priors
    decision: str
    seed: int
    catalogue: OwnCatalogue | None = None
    hides_masses: bool = False  # for a cluster whose redshifts are not known to be those of `geometry`
    # A sky that the priors were fitted on gets the priors that were fitted without its fold.
    fold_of: dict[str, int] = field(default_factory=dict)
    fold_priors: list[Priors] = field(default_factory=list)

    @property
    def is_physical(self) -> bool:
        return isinstance(self.method, Physical)

    @property
    def has_posterior(self) -> bool:
        return isinstance(self.method, SampledMethod)

    @property
    def scales(self) -> np.ndarray:
        return lens_scales(self.geometry)

    @property
    def _sampler(self) -> SampledMethod:
        assert isinstance(self.method, SampledMethod)
        return self.method

    @property
    def _likelihood_form(self) -> int:
        if not self.is_physical:
            return LINEAR
        return REDUCED if self.catalogue else LENSED

    def target(self, sky: Sky) -> Target:
        fold = self.fold_of.get(sky.fingerprint)
        priors = self.priors if fold is None else self.fold_priors[fold]
        core_variance = float(self.method.core_variance) if isinstance(self.method, Murray) else 1.0
        tables = quantile_tables(priors, sky)
        return Target(
            sky.galaxies, sky.efficiency, tables, self.scales, self._likelihood_form, self.is_physical, core_variance
        )

    def sample(
        self, targets: Sequence[Target], skies: Sequence[Sky], effort: float = 1, checkpoint: Path | None = None
    ) -> list[np.ndarray]:
        """Each sky's chains. Their seeds follow from its galaxies, so its name and its company change nothing."""
        count = self._sampler.chains
        steps = round(effort * self._sampler.steps)
        betas = BETAS if self.is_physical else BETAS[:1]
        by_slices = isinstance(self.method, Murray)
        all_chains = []
        jobs = []
        unsaved: list[tuple[Path, np.ndarray]] = []
        for target, sky in zip(targets, skies, strict=True):
            name = digest([sky.fingerprint, steps, hashlib.sha256(target.quantiles.tobytes()).hexdigest()])
            path = checkpoint / f"{name}.npy" if checkpoint else None
            if path and path.exists():
                all_chains.append(np.load(path))
                continue
            chains = np.empty((count, SAMPLES // count, *STATE_SHAPE))  # which the jobs fill
            seeds = self._rng(sky).integers(2**32, size=count).tolist()
            jobs += [(target, betas, steps, by_slices, seed, chain) for seed, chain in zip(seeds, chains, strict=True)]
            all_chains.append(chains)
            if path:
                unsaved.append((path, chains))
        parallel_map(lambda job: run_chain(*job), jobs)
        for path, chains in unsaved:
            content = io.BytesIO()
            np.save(content, chains)
            write_atomically(path, content.getvalue())
        return all_chains

    def locate(
        self, skies: Sequence[Sky], on_sky: Callable[[int], None] = lambda done: None, checkpoint: Path | None = None
    ) -> list[Finding]:
        findings = []
        batch = 2 * thread_count()
        for first in range(0, len(skies), batch):
            group = skies[first : first + batch]
            findings += self._by_sampling(group, checkpoint) if self.has_posterior else map(self._by_point, group)
            on_sky(len(findings))
        if self.decision == "metric":
            # The strength of a cored halo grows as mass^⅔, as an isothermal sphere's does.
            power = [1, 1, 1 if self.is_physical else 1.5]
            samples = [finding.samples[..., : MASS + 1] ** power for finding in findings]
            moved = least_metric([finding.places for finding in findings], samples)
            findings = [replace(finding, places=places) for finding, places in zip(findings, moved, strict=True)]
        return findings

    def _by_sampling(self, skies: Sequence[Sky], checkpoint: Path | None) -> list[Finding]:
        unknown = [sky for sky in skies if sky.halos is None]
        free = iter(self.sample([self.target(sky) for sky in unknown], unknown, checkpoint=checkpoint))
        odds = [count_odds(next(free)) if sky.halos is None else certain_odds(sky.halos) for sky in skies]

        def findings(numbers: Sequence[int], effort: float) -> dict[int, Finding]:
            targets = [self.target(replace(skies[n], halos=secure_count(odds[n]))) for n in numbers]
            chains = self.sample(targets, [skies[n] for n in numbers], effort, checkpoint)
            found = {n: Finding(skies[n], one, odds[n], np.empty(0)) for n, one in zip(numbers, chains, strict=True)}
            return {n: replace(one, places=least_distance(one.samples[..., :2])) for n, one in found.items()}

        effort = 1
        latest = findings(range(len(skies)), effort)
        while effort < self._sampler.extension:
            effort = min(GROWTH * effort, self._sampler.extension)
            latest |= findings([n for n, finding in latest.items() if finding.mixing.r_hat > MAX_R_HAT], effort)
        return list(latest.values())

    def _by_point(self, sky: Sky) -> Finding:
        assert sky.halos is not None
        if isinstance(self.method, Pires):
            halos = pires(self.target(sky), sky.halos, self.method)
        elif isinstance(self.method, GriddedSignal):
            halos = gridded_signal(sky, sky.halos, self.method.cells)
        else:
            halos = random_halos(sky, sky.halos, self._rng(sky))
        chains = np.full((1, 1, *STATE_SHAPE), np.nan)
        chains[0, 0, : sky.halos] = halos
        return Finding(sky, chains, certain_odds(sky.halos), halos[:, :2])

    def _rng(self, sky: Sky) -> np.random.Generator:
        return np.random.default_rng([self.seed, int(sky.fingerprint, 16)])

    def save(self, folder: Path) -> None:
        (folder / "model.json").write_bytes(TypeAdapter(Model).dump_json(self, indent=1))

    @classmethod
    def load(cls, folder: Path) -> "Model":
        return TypeAdapter(cls).validate_json((folder / "model.json").read_bytes())
