"""The cost of weighing clusters, beside CLMM with emcee: python benchmarks/clusters.py [one] [plan] [sample]"""

import json
import logging
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir
from dataclasses import dataclass
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

USERS_THREADS = os.environ.get("OMP_NUM_THREADS", str(os.cpu_count()))
os.environ["OMP_NUM_THREADS"] = "1"  # both sides get one core
sys.path.append(str(Path(__file__).absolute().parents[1] / "tests" / "support"))

import emcee  # noqa: E402
import mock_clusters as mocks  # noqa: E402
import numpy as np  # noqa: E402
import pandas as pd  # noqa: E402
from astropy.table import Table  # noqa: E402
from timing import command  # noqa: E402

DMREG = str(Path(sys.executable).with_name("dmreg"))
CLUSTER = mocks.Cluster()
RADII = [0.7, 16]
RINGS, WALKERS, EMCEE_STEPS = 12, 16, 1000


@dataclass(frozen=True)
class Timed:
    value: Any
    seconds: float
    cpu_seconds: float

    def __str__(self) -> str:
        return f"{self.seconds:.3g} s ({self.cpu_seconds:.3g} s of CPU)"


def timed(work: Callable[[], object]) -> Timed:
    started, cpu_started = time.perf_counter(), time.process_time()
    value = work()
    return Timed(value, time.perf_counter() - started, time.process_time() - cpu_started)


def spec_of(path: str, lens: dict | None = None, **skies: object) -> dict:
    return {
        "kind": "lensing",
        "skies": {"source": "catalogue", "path": path, "radii": RADII, **skies},
        "lens": lens or {},
    }


def one_cluster_spec(path: str, has_redshifts: bool) -> dict:
    skies = {"centre": {"ra": CLUSTER.ra, "dec": CLUSTER.dec}, "shapes": "ellipticity"}
    if has_redshifts:
        return spec_of(path, {"redshift": CLUSTER.z}, columns={"z": "z"}, **skies)
    return spec_of(path, {"redshift": CLUSTER.z, "source_redshift": 1}, **skies)


def field(count: int, seed: int, has_redshifts: bool) -> pd.DataFrame:
    """`count` galaxies, all within the radii."""
    survey = mocks.Survey(
        density=count / 700,
        source_redshift=None if has_redshifts else 1,
        distortions=False,
        bias=0,
        bias_slope=0,
        structure=False,
    )
    galaxies = mocks.galaxies(CLUSTER, survey, np.random.default_rng(seed))
    inside = galaxies[pd.Series(mocks.separations(CLUSTER, galaxies)).between(*RADII)].head(count)
    return inside.drop(columns=["m"] if has_redshifts else ["m", "z"])


def effective_samples(chains: np.ndarray) -> float:
    """The least over the parameters of `chains` (draw, chain, parameter), and at most the number of draws."""
    return chains[..., 0].size / max(1, emcee.autocorr.integrated_time(chains, tol=0).max())


def clmm_chains(galaxies: pd.DataFrame, start: np.ndarray) -> np.ndarray:
    """Of ln M200c and ln c. The peer gets every advantage: rings, one source plane, no checks and no burn-in."""
    import clmm

    cosmology = clmm.Cosmology(H0=100 * mocks.H, Omega_dm0=mocks.OMEGA_M - 0.045, Omega_b0=0.045)
    columns = (galaxies[name].to_numpy() for name in ("ra", "dec", "e1", "e2"))
    angles, tangential, _ = clmm.compute_tangential_and_cross_components(
        CLUSTER.ra, CLUSTER.dec, *columns, coordinate_system="euclidean", validate_input=False
    )
    edges = np.geomspace(*RADII, RINGS + 1)
    rings = clmm.make_radial_profile([tangential], angles, "radians", "arcmin", edges, coordinate_system="euclidean")
    radii = np.array(rings["radius"]) * mocks.mpc_per_arcmin(CLUSTER.z) / mocks.H
    measured, errors = np.array(rings["p_0"]), np.array(rings["p_0_err"])
    halo = clmm.Modeling(massdef="critical", delta_mdef=200, validate_input=False)
    halo.set_cosmo(cosmology)
    least, most = np.log([[5e13, 1], [5e15, 30]])

    def log_probability(point: np.ndarray) -> float:
        if (point < least).any() or (point > most).any():
            return -np.inf
        halo.set_concentration(np.exp(point[1]))
        halo.set_mass(np.exp(point[0]) / mocks.H)
        misses = (halo.eval_reduced_tangential_shear(radii, CLUSTER.z, 1.0) - measured) / errors
        return -misses @ misses / 2

    sampler = emcee.EnsembleSampler(WALKERS, 2, log_probability)
    sampler.run_mcmc(start, EMCEE_STEPS)
    return np.asarray(sampler.get_chain())


def posterior(has_redshifts: bool) -> tuple[pd.DataFrame, Timed]:
    """The galaxies and the tables of a loaded model's best turn. Each turn has new galaxies, and the first warms up."""
    from dmreg.registry import load_model
    from dmreg.runners import run

    catalogues = [field(20_000, seed, has_redshifts) for seed in range(4)]
    runs = []
    for number, galaxies in enumerate(catalogues[:3]):
        galaxies.to_parquet(path := f"{number}-{has_redshifts}.parquet")
        runs.append(timed(partial(run, one_cluster_spec(path, has_redshifts), quiet=True)))
    model = load_model(f"runs:/{runs[0].value.outcomes[0].run_id}")
    params = {"ra": CLUSTER.ra, "dec": CLUSTER.dec, "lens_redshift": CLUSTER.z}
    if not has_redshifts:
        params["source_redshift"] = 1.0
    turns = [(galaxies, timed(partial(model.predict_tables, galaxies, params))) for galaxies in catalogues]
    galaxies, best = min(turns[1:], key=lambda turn: turn[1].seconds)
    whole = min(runs[1:], key=lambda turn: turn.seconds)
    title = "a redshift each" if has_redshifts else "one source redshift"
    print(f"20,000 galaxies, {title}: a loaded model {best}; `run`, with its report and records, {whole}")
    return galaxies, best


def one() -> None:
    import clmm  # noqa: F401  Its import is not timed.

    posterior(has_redshifts=True)
    galaxies, ours = posterior(has_redshifts=False)
    draws = np.log(ours.value["samples"][["m200c", "concentration"]].to_numpy())
    theirs = timed(lambda: clmm_chains(galaxies, draws[:WALKERS]))
    counts = effective_samples(draws[:, None]), effective_samples(theirs.value)
    masses = np.exp([np.median(draws[:, 0]), np.median(theirs.value[..., 0])])
    for name, side, count, mass in zip(("dmreg", "CLMM with emcee"), (ours, theirs), counts, masses, strict=True):
        print(f"{name}: {count:.0f} effective samples in {side}, {count / side.seconds:.0f} a second; M200c {mass:.3g}")
    gain = counts[0] / counts[1]
    by_clock, by_cpu = gain * theirs.seconds / ours.seconds, gain * theirs.cpu_seconds / ours.cpu_seconds
    print(f"That is {by_clock:.0f} times as many a second ({by_cpu:.0f} by CPU time)")


def plan() -> None:
    for count in (10_000, 1_000_000):
        Table.from_pandas(field(count, 0, True)).write(path := f"{count}.fits")
        Path("plan.yaml").write_text(json.dumps(one_cluster_spec(path, True)))
        cost = json.loads(
            subprocess.run([DMREG, "plan", "plan.yaml", "--json"], capture_output=True, check=True).stdout
        )
        print(f"`plan` for {count:,} galaxies: {cost['seconds']:.3g} s, {cost['memory'] / 2**20:.0f} MB")


def write_sample() -> None:
    rng = np.random.default_rng(0)
    clusters = mocks.population(100, rng)
    survey = mocks.Survey(west=(-22.5, 22.5), north=(-22.5, 22.5), density=50_000 / 45**2)
    Table.from_pandas(mocks.wide_catalogue(clusters, survey, rng)).write("wide.fits")
    mocks.cluster_table(clusters).to_csv("clusters.csv", index=False)
    spec = spec_of("wide.fits", clusters="clusters.csv", shapes="distortion", columns={"z": "z", "m": "m"})
    Path("sample.yaml").write_text(json.dumps(spec))


def sample() -> None:
    # A command's peak memory counts that of the process that starts it, so another one makes the catalogue.
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        pool.submit(write_sample).result()
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    _, seconds, megabytes = command([DMREG, "run", "sample.yaml"], {"OMP_NUM_THREADS": USERS_THREADS})
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu_seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    from dmreg.runners import run

    halos = pd.read_parquet(run("sample.yaml", quiet=True).outcomes[0].tables["halos"])  # from the cache
    cost = Timed(None, seconds, cpu_seconds)
    print(f"{halos['mass'].count()} clusters from 5,000,000 galaxies: {cost}, {megabytes:.0f} MB")


if __name__ == "__main__":
    logging.disable(logging.WARNING)  # a model says which columns it used, each time
    parts = {part.__name__: part for part in (sample, one, plan)}
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        os.environ["DMREG_HOME"] = str(Path(folder, "home"))
        for name in sys.argv[1:] or parts:
            parts[name]()
