"""The built-in simulation beside Gadget-4, and the cost of p3m as a box grows and clusters.

Usage: python benchmarks/p3m.py FOLDER...
Each folder holds one Gadget-4 run: snapshot_000.hdf5, its initial conditions, and fof_subhalo_tab_001.hdf5, at z = 0.
"""

import sys
import time
from pathlib import Path

import h5py
import numpy as np

from dmreg.runners.halo_mass.simulation.fof import friends_of_friends
from dmreg.runners.halo_mass.simulation.initial_conditions import lagrangian, linear_field
from dmreg.runners.halo_mass.simulation.nbody import evolve
from dmreg.runners.halo_mass.simulation.power import REFERENCE_AMPLITUDE, linear_power
from dmreg.runners.halo_mass.simulation.settings import FORCES, LEAST_MEMBERS, resolved_members
from dmreg.store.box import Box
from dmreg.store.formats.snapshots.particles import read_snapshot
from dmreg.store.snapshot import Snapshot

RANGES = [20, 50, 200, 1000]
OCTAVES = [20, 40, 80, 160, 320, 640, 1280]


def halo_sizes(initial: Snapshot, force: str, cells: int, steps: int) -> np.ndarray:
    final = evolve(initial, cells, steps, force=force)
    return friends_of_friends(final, initial.box.size, 0.2 * initial.box.spacing, LEAST_MEMBERS)[1]


def gadget_sizes(folder: Path) -> np.ndarray:
    with h5py.File(folder / "fof_subhalo_tab_001.hdf5") as catalogue:
        return np.asarray(catalogue["Group/GroupLen"])


def against_gadget(folders: list[Path], force: str, cells_per_particle: float, steps: int) -> None:
    initials = [read_snapshot(folder / "snapshot_000.hdf5") for folder in folders]
    particles = round(initials[0].box.n_particles ** (1 / 3))
    cells = round(cells_per_particle * particles)
    started = time.process_time()
    ours = np.concatenate([halo_sizes(initial, force, cells, steps) for initial in initials])
    seconds = (time.process_time() - started) / len(folders)
    theirs = np.concatenate([gadget_sizes(folder) for folder in folders])
    resolved = resolved_members(force, cells, particles, steps)
    print(f"{force}, {cells}³ cells, {steps} steps: {seconds:.1f} CPU s a box, taken as resolved from {resolved}")
    for edges in (RANGES, OCTAVES):
        ratios = np.histogram(ours, edges)[0] / np.histogram(theirs, edges)[0]
        print(f"  counts over Gadget-4's between {edges} particles: {ratios.round(3)}")


def cost(particles: int, size: float, amplitude: float) -> None:
    k, power = linear_power(0.67, 0.122, 0.021, 0.96)
    field = linear_field(k, power * (amplitude / REFERENCE_AMPLITUDE), particles, size, seed=1)
    initial = lagrangian(field, Box(size, particles**3, 1, 100, 0.143 / 0.67**2, 0.67))
    settings = FORCES["p3m"]
    started = time.process_time()
    sizes = halo_sizes(initial, "p3m", round(settings.cells_per_particle * particles), settings.steps)
    seconds = time.process_time() - started
    print(f"p3m, {particles}³ in {size:g} Mpc/h, A_s = {amplitude:g}: {seconds:.1f} CPU s, largest halo {sizes[0]:,}")


if __name__ == "__main__":
    if runs := [Path(argument) for argument in sys.argv[1:]]:
        for fineness in (0.5, 1, 1.5, 2, 3, 4, 6):
            against_gadget(runs, "mesh", fineness, FORCES["mesh"].steps)
        for fewer in (10, 20):
            against_gadget(runs, "mesh", FORCES["mesh"].cells_per_particle, fewer)
        for count in (20, 40, FORCES["p3m"].steps):
            against_gadget(runs, "p3m", FORCES["p3m"].cells_per_particle, count)
    cost(64, 32, 2e-9)
    cost(96, 50, 2e-9)
    cost(96, 50, 8e-8)
