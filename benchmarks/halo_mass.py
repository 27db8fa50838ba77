"""The halo finder beside scipy, the simulator beside pysco, and field_cnn beside the paper's network.

Usage: python benchmarks/halo_mass.py [SNAPSHOT...]
The halo finder is also timed on each snapshot, such as the last of a Gadget-4 run.
"""

import sys
import tempfile
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import cKDTree
from timing import race, show

from dmreg.runners.halo_mass.boxes.flows import cross_spectra
from dmreg.runners.halo_mass.networks import FieldCnn, PaperCnn
from dmreg.runners.halo_mass.simulation.fof import friends_of_friends
from dmreg.runners.halo_mass.simulation.initial_conditions import lagrangian, linear_field
from dmreg.runners.halo_mass.simulation.mesh import ParticleMesh
from dmreg.runners.halo_mass.simulation.nbody import evolve, snapshot_at
from dmreg.runners.halo_mass.simulation.power import linear_power
from dmreg.runners.numerics.threads import thread_count
from dmreg.store.box import Box
from dmreg.store.formats.snapshots.particles import read_snapshot
from dmreg.store.snapshot import Snapshot, wrap

OMEGA_M = 0.143 / 0.67**2


def initial_conditions(particles: int, size: float, redshift: float = 100) -> Snapshot:
    field = linear_field(*linear_power(0.67, 0.122, 0.021, 0.96), particles, size, seed=77)
    return lagrangian(field, Box(size, particles**3, 1, redshift, OMEGA_M, 0.67))


def simulator(particles: int = 128, size: float = 50, steps: int = 20) -> np.ndarray:
    """Both take the same particles through the same steps, with cloud in cell, FFTs and a five-point gradient."""
    from pysco import cosmotable, integration, solver, utils

    initial, cells = initial_conditions(particles, size, redshift=19), 2 * particles
    ours = snapshot_at(0, initial, cells, steps)
    with tempfile.TemporaryDirectory() as folder:
        settings = pd.Series(
            {"theory": "newton", "H0": 67, "Om_m": OMEGA_M, "T_cmb": 0.0, "N_eff": 3.046, "w0": -1.0, "wa": 0.0}
            | {"parametrized_mu0": 0.0, "boxlen": size, "npart": particles**3, "ncoarse": cells.bit_length() - 1}
            | {"mass_scheme": "CIC", "linear_newton_solver": "fft_7pt", "gradient_stencil_order": 5, "aexp": 0.05}
            | {"nthreads": thread_count(), "save_power_spectrum": "no", "write_snapshot": False, "nsteps": 0}
            | {"base": folder, "extra": ""}
        )
        tables = cosmotable.generate(settings)
    utils.set_units(settings)
    times = tables[1](2 * np.log(np.linspace(np.sqrt(0.05), 1, steps + 1)))
    settings["t"] = float(times[0])
    state = [wrap(initial.positions / size + 0.5 / cells, 1), initial.velocities * np.float32(0.05 / 100 / size)]
    state += solver.pm(state[0], settings)

    def their_step(interval: float) -> None:
        state[:] = integration.leapfrog(*state, np.float32(interval), tables, settings)

    for before, after in pairwise(times):
        their_step(after - before)
    # pysco sorts its particles now and then. That is left out of its time, and dmreg's sort is in.
    state[:3] = utils.reorder_particles(*state[:3])
    mesh = ParticleMesh(wrap(ours.positions * (cells / size), cells), 0 * ours.velocities, cells)
    title = f"A step at z = 0, {particles}³ particles on a {cells}³ mesh"
    show(title, race({"dmreg": lambda: mesh.step(0, 0), "pysco": lambda: their_step(0)}, rounds=5))
    theirs = replace(ours, positions=wrap(state[0] * size, size))
    ours_power, their_power = (cross_spectra(snapshot).set_index("k")["density"] for snapshot in (ours, theirs))
    ratio = (ours_power / their_power).iloc[[0, 3, 7, 15, 31]]
    print("P(k), dmreg over pysco: " + ", ".join(f"{value:.3f} at k = {k:.2g}" for k, value in ratio.items()))
    return ours.positions


def halo_finder(name: str, positions: np.ndarray, size: float) -> None:
    particles = round(len(positions) ** (1 / 3))
    link = 0.2 * size / particles

    def with_scipy() -> np.ndarray:
        pairs = cKDTree(positions, boxsize=size).query_pairs(link, output_type="ndarray")
        graph = coo_array((np.ones(len(pairs), bool), pairs.T), (len(positions),) * 2)
        return connected_components(graph, directed=False)[1]

    ours, theirs = friends_of_friends(positions, size, link, 1)[0], with_scipy()
    assert ours.max() == theirs.max() == len(np.unique(ours.astype(np.int64) * len(ours) + theirs)) - 1
    sides = {"dmreg": lambda: friends_of_friends(positions, size, link, 20), "scipy": with_scipy}
    show(f"Friends-of-friends, {particles}³ particles of {name}, the same groups", race(sides))


@torch.no_grad()
def inference(voxels: int = 75, sampled: int = 2000) -> None:
    field = np.random.default_rng(0).standard_normal((voxels, voxels, voxels, 4), dtype=np.float32)
    is_vector = [False, True, True, True]
    field_cnn, paper_cnn = (
        network.to(memory_format=torch.channels_last_3d).eval()
        for network in (FieldCnn(15, is_vector, 1, width=16), PaperCnn(15, is_vector, 1))
    )
    seconds = race(
        {
            "field_cnn": lambda: list(field_cnn.at_voxels(field, np.arange(voxels**3))),
            "paper_cnn": lambda: list(paper_cnn.at_voxels(field, np.arange(sampled))),
        }
    )
    seconds["paper_cnn"] *= voxels**3 / sampled
    show(f"Inference on {voxels}³ voxels (paper_cnn scaled up from {sampled})", seconds)


if __name__ == "__main__":
    clustered = simulator()
    halo_finder("a mesh run", evolve(initial_conditions(64, 32), 128, 40), 32)
    halo_finder("a mesh run", clustered, 50)
    halo_finder("a p3m run, with dense halos", evolve(initial_conditions(64, 32), 128, 80, force="p3m"), 32)
    for path in sys.argv[1:]:
        snapshot = read_snapshot(Path(path))
        halo_finder(path, snapshot.positions, snapshot.box.size)
    inference()
