"""A catalogue from a loaded model, beside the p3m run that it stands in for.

python benchmarks/catalogue.py MODEL [SIDE...], where MODEL is such as runs:/halo_catalogue/preview_cnn.
Each size has a process of its own, so that its peak memory is its own.
"""

import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import h5py
import numpy as np
from timing import race, show

from dmreg.registry import load_model
from dmreg.runners.halo_mass.simulation.fof import friends_of_friends
from dmreg.runners.halo_mass.simulation.initial_conditions import lagrangian, linear_field
from dmreg.runners.halo_mass.simulation.nbody import evolve
from dmreg.runners.halo_mass.simulation.power import linear_power
from dmreg.runners.halo_mass.simulation.settings import FORCES
from dmreg.specs.units import CRITICAL_DENSITY
from dmreg.store.box import Box
from dmreg.store.formats.snapshots.particles import read_snapshot

SPACING = 0.5  # Mpc/h. This and the cosmology are those of specs/halo_catalogue.yaml
OMEGA_M = 0.32
H = 0.67
REDSHIFT = 100
LARGEST_SIMULATED = 64


def write_initial_conditions(path: Path, side: int) -> None:
    """As Gadget-4 does."""
    box = Box(side * SPACING, side**3, OMEGA_M * CRITICAL_DENSITY * SPACING**3, REDSHIFT, OMEGA_M, H)
    power = linear_power(H, OMEGA_M * H**2 - 0.021, 0.021, 0.96)
    initial = lagrangian(linear_field(*power, side, box.size, seed=77), box)
    with h5py.File(path, "w") as file:
        counts = np.array([0, side**3])
        file.create_group("Header").attrs.update(
            BoxSize=box.size,
            MassTable=[0, box.particle_mass / 1e10],
            NumFilesPerSnapshot=1,
            NumPart_ThisFile=counts,
            NumPart_Total=counts,
            Redshift=REDSHIFT,
            Time=1 / (1 + REDSHIFT),
        )
        file.create_group("Parameters").attrs.update(
            Omega0=OMEGA_M,
            OmegaLambda=1 - OMEGA_M,
            HubbleParam=H,
            UnitLength_in_cm=3.085678e24,
            UnitMass_in_g=1.989e43,
            UnitVelocity_in_cm_per_s=1e5,
        )
        file["PartType1/Coordinates"] = initial.positions
        file["PartType1/Velocities"] = initial.velocities * np.float32(np.sqrt(1 + REDSHIFT))
        file["PartType1/ParticleIDs"] = initial.ids


def simulate(path: Path, side: int) -> None:
    final = evolve(read_snapshot(path), 2 * side, FORCES["p3m"].steps, force="p3m")
    friends_of_friends(final, side * SPACING, 0.2 * SPACING, 20)


def measure(reference: str, folder: Path, side: int) -> None:
    """From the snapshot's file to the Parquet files."""
    model = load_model(reference)
    path = folder / f"{side}.hdf5"
    if side <= LARGEST_SIMULATED:
        sides = {"dmreg": lambda: model.write_tables(path, folder / "out"), "p3m": lambda: simulate(path, side)}
        show(f"A catalogue of {side}³ particles", race(sides))
    else:
        model.write_tables(folder / f"{LARGEST_SIMULATED}.hdf5", folder / "out")
        started = time.perf_counter()
        model.write_tables(path, folder / "out")
        print(f"A catalogue of {side}³ particles: {time.perf_counter() - started:.3g} s")
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9:.2f} GB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary, ProcessPoolExecutor(1, max_tasks_per_child=1) as new_process:
        for side in dict.fromkeys([LARGEST_SIMULATED, *map(int, sys.argv[2:] or [256])]):
            new_process.submit(write_initial_conditions, Path(temporary, f"{side}.hdf5"), side).result()
            new_process.submit(measure, sys.argv[1], Path(temporary), side).result()
