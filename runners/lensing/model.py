"""A method with its priors: the model of a run."""

import hashlib
import io
import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from ...store.files import digest, write_atomically
from ..numerics.threads import parallel_map, thread_count
from .inference.decisions import least_distance, least_metric, matched
from .inference.diagnostics import mixing
from .inference.point_methods import gridded_signal, pires, random_halos
from .inference.priors import Priors, quantile_tables
from .inference.sampler import COUNT, SKY, Target, run_chain
from .shear import LENSED, LINEAR, MASS, REDUCED, lens_scales
from .sky import Sky

SAMPLES = 2000  # kept for each sky
BETAS = np.array([1, 0.45, 0.18, 0.06])
MAX_R_HAT = 1.1
SECURE = 0.99  # a Bayes factor of 33 for the first halo, which noise can reach in 3% of skies at most


def count_odds(chains: np.ndarray) -> np.ndarray:
    """The probability of 0 to 3 halos. It is a median over chains, so one that missed a halo cannot veto it."""
    at_most = np.median(np.mean(chains[:, :, SKY, COUNT, None] < np.arange(1, 5), axis=1), axis=0)
    return np.diff(at_most, prepend=0)


def secure_count(odds: np.ndarray) -> int:
    """The most halos that are there with probability SECURE. The likeliest count would often be a guess in noise."""
    return int(np.sum(1 - odds.cumsum() >= SECURE))


@dataclass(frozen=True)
class Finding:
    sky: Sky
    chains: np.ndarray  # (chain, draw, 4, 7); a method with no posterior has one draw
    count_odds: np.ndarray  # the probability of 0 to 3 halos
    places: np.ndarray  # (halos, 2) px

    @property
    def samples(self) -> np.ndarray:
        """(samples, halos, 7)."""
        return self.chains.reshape(-1, 4, 7)[:, : secure_count(self.count_odds)]

    @property
    def mixing(self) -> tuple[float, float]:
        """R-hat and the effective sample size of the halos' positions and masses."""
        watched = matched(self.places, self.samples)[..., : MASS + 1]
        if len(watched) == 1:
            return np.nan, np.nan
        return mixing(watched.reshape(*self.chains.shape[:2], 3 * len(self.places)))


@dataclass(frozen=True)
class Model:
    method: dict[str, Any]  # this and `lens` are the spec's sections
    lens: dict[str, Any]
    priors: Priors
    decision: str
    seed: int
    catalogue: dict[str, Any] | None = None  # for real skies: the spec's settings, and the columns that they chose
    # A sky that the priors were fitted on gets the priors that were fitted without its fold.
    fold_of: dict[str, int] = field(default_factory=dict)
    fold_priors: list[Priors] = field(default_factory=list)
    hides_masses: bool = False  # for a cluster whose redshifts are not the model's

    @property
    def is_physical(self) -> bool:
        return self.method["type"] == "physical"

    @property
    def scales(self) -> np.ndarray:
        """A catalogue without redshifts gets typical ones, which serve for positions. Its masses are not shown."""
        lens = self.lens["redshift"] or (0.3 if self.catalogue else 0.6)
        return lens_scales(lens, self.lens["source_redshift"] or 1, self.lens["omega_m"])

    def target(self, sky: Sky) -> Target:
        priors = self.fold_priors[self.fold_of[sky.fingerprint]] if sky.fingerprint in self.fold_of else self.priors
        form = (REDUCED if self.catalogue else LENSED) if self.is_physical else LINEAR
        core_variance = float(self.method.get("core_variance", 1))
        return Target(sky.galaxies, quantile_tables(priors, sky), self.scales, form, self.is_physical, core_variance)

    def sample(
        self, targets: Sequence[Target], skies: Sequence[Sky], effort: float = 1, checkpoint: Path | None = None
    ) -> list[np.ndarray]:
        """Each sky's chains. Their seeds follow from its galaxies, so its name and its company change nothing."""
        count, steps = self.method["chains"], round(effort * self.method["steps"])
        betas, by_slices = BETAS[: len(BETAS) if self.is_physical else 1], self.method["type"] == "murray"
        names = (
            digest([sky.fingerprint, steps, hashlib.sha256(target.quantiles.tobytes()).hexdigest()])
            for target, sky in zip(targets, skies, strict=True)
        )
        paths = [checkpoint and checkpoint / f"{name}.npy" for name in names]
        chains = [np.load(path) if path and path.exists() else None for path in paths]
        new = {n: np.empty((count, SAMPLES // count, 4, 7)) for n, found in enumerate(chains) if found is None}
        jobs = [
            (targets[number], betas, steps, by_slices, seed, out)
            for number, outs in new.items()
            for seed, out in zip(self._rng(skies[number]).integers(2**32, size=count).tolist(), outs, strict=True)
        ]
        parallel_map(lambda job: run_chain(*job), jobs)
        for number, sampled in new.items():
            if path := paths[number]:
                np.save(content := io.BytesIO(), sampled)
                write_atomically(path, content.getvalue())
        return [new[number] if found is None else found for number, found in enumerate(chains)]

    def locate(
        self, skies: Sequence[Sky], on_sky: Callable[[int], None] = lambda done: None, checkpoint: Path | None = None
    ) -> list[Finding]:
        findings, batch = [], 2 * thread_count()
        for first in range(0, len(skies), batch):
            group = skies[first : first + batch]
            findings += self._by_sampling(group, checkpoint) if "chains" in self.method else map(self._by_point, group)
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
        odds = [count_odds(next(free)) if sky.halos is None else np.eye(4)[sky.halos] for sky in skies]

        def findings(numbers: Sequence[int], effort: float) -> dict[int, Finding]:
            targets = [self.target(replace(skies[n], halos=secure_count(odds[n]))) for n in numbers]
            chains = self.sample(targets, [skies[n] for n in numbers], effort, checkpoint)
            found = {n: Finding(skies[n], one, odds[n], np.empty(0)) for n, one in zip(numbers, chains, strict=True)}
            return {n: replace(one, places=least_distance(one.samples[..., :2])) for n, one in found.items()}

        first, extension = findings(range(len(skies)), 1), self.method.get("extension", 1)
        unmixed = [n for n, finding in first.items() if extension > 1 and finding.mixing[0] > MAX_R_HAT]
        return list((first | findings(unmixed, extension)).values())

    def _by_point(self, sky: Sky) -> Finding:
        assert sky.halos is not None
        if self.method["type"] == "pires":
            halos = pires(self.target(sky), sky.halos, self.method)
        elif self.method["type"] == "gridded_signal":
            halos = gridded_signal(sky, sky.halos, self.method["cells"])
        else:
            halos = random_halos(sky, sky.halos, self._rng(sky))
        chains = np.full((1, 1, 4, 7), np.nan)
        chains[0, 0, : sky.halos] = halos
        return Finding(sky, chains, np.eye(4)[sky.halos], halos[:, :2])

    def _rng(self, sky: Sky) -> np.random.Generator:
        return np.random.default_rng([self.seed, int(sky.fingerprint, 16)])

    def save(self, folder: Path) -> None:
        (folder / "model.json").write_text(json.dumps(asdict(self), indent=1))

    @classmethod
    def load(cls, folder: Path) -> "Model":
        return cls(**json.loads((folder / "model.json").read_bytes()))
