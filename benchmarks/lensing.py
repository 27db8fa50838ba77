"""Effective samples a second beside emcee, on the same compiled likelihood: python benchmarks/lensing.py"""

import os
import time

os.environ["OMP_NUM_THREADS"] = "1"  # both sides get one core

import emcee
import numpy as np

from dmreg.runners.lensing.inference.decisions import matched
from dmreg.runners.lensing.inference.diagnostics import mixing
from dmreg.runners.lensing.inference.priors import with_defaults
from dmreg.runners.lensing.inference.state import ROWS, SKY, STATE_SHAPE, attempt, workspace
from dmreg.runners.lensing.kind import geometry_of, priors_of
from dmreg.runners.lensing.model import Model
from dmreg.runners.lensing.simulator import simulate
from dmreg.specs.lensing import LensingSpec, Murray, Salimans, Simulated
from dmreg.store.formats.dark_worlds import SIDE

WALKERS, EMCEE_STEPS = 32, 3000


def effective_samples(places: np.ndarray, chains: np.ndarray) -> float:
    """The least over the halos' coordinates, for `chains` (draw, chain, halo, 2).

    emcee's own estimator looks at each chain alone, and so counts a chain that is stuck in one mode as well mixed.
    """
    ordered = matched(places, chains.reshape(-1, *places.shape)).reshape(*chains.shape[:2], -1)
    return mixing(ordered.swapaxes(0, 1)).effective_samples


def ratio(model: Model, number: int) -> tuple[float, float]:
    sky = simulate(Simulated(seed=99), number, model.scales)[0]
    places, target = model.locate([sky])[0].places, model.target(sky)
    started = time.perf_counter()
    (chains,) = model.sample([target], [sky])
    ours = effective_samples(places, chains[:, :, : sky.halos, :2].swapaxes(0, 1)) / (time.perf_counter() - started)

    rows_in_use = np.isin(np.arange(ROWS), [*range(sky.halos), SKY])
    free = (target.quantiles[..., 0] != target.quantiles[..., -1]) & rows_in_use[:, None]
    point = np.zeros(STATE_SHAPE)
    values, shears, sides = workspace(target)

    def log_probability(coordinates: np.ndarray) -> float:
        if coordinates.min() < 0 or coordinates.max() > 1:
            return -np.inf
        point[free] = coordinates
        return attempt(target, point, values, shears, sides)

    # emcee starts from draws of the posterior and discards none, while dmreg pays for its burn-in.
    draws = chains.reshape(-1, *STATE_SHAPE)[:: chains[..., 0, 0].size // WALKERS][:WALKERS][:, free]
    start = np.array(
        [
            np.interp(column, table, np.linspace(0, 1, len(table)))
            for column, table in zip(draws.T, target.quantiles[free], strict=True)
        ]
    )
    sampler, started = emcee.EnsembleSampler(WALKERS, int(free.sum()), log_probability), time.perf_counter()
    sampler.run_mcmc(start.T, EMCEE_STEPS, skip_initial_state_check=True)
    seconds, is_position = time.perf_counter() - started, (np.nonzero(free)[1] < 2) & (np.nonzero(free)[0] < SKY)
    positions = SIDE * np.asarray(sampler.get_chain())[..., is_position].reshape(EMCEE_STEPS, WALKERS, -1, 2)
    return ours, effective_samples(places, positions) / seconds


if __name__ == "__main__":
    for method in (Salimans(extension=1), Murray(extension=1, core_variance=1)):
        spec = LensingSpec(kind="lensing", method=method)
        priors = with_defaults(priors_of(spec), is_physical=False, is_real=False)
        model = Model(method, geometry_of(spec), priors, "distance", 0)
        rates = np.array([ratio(model, number) for number in range(9)])
        times = rates[:, 0] / rates[:, 1]
        print(
            f"{method.type}: {np.median(rates[:, 0]):.0f} a second, emcee {np.median(rates[:, 1]):.0f}: "
            f"{np.median(times):.0f} times as many (median of 9 skies; the least is {times.min():.0f})"
        )
