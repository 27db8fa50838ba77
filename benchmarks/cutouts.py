"""The time and peak memory of cutting a wide catalogue round 100 centres, in each format.

python benchmarks/cutouts.py [FORMAT...]. The catalogue has five million rows and 40 columns. The circles overlap and
cover it all, which is the worst case for memory. Each step has a process of its own, so that its peak is its own.
"""

import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import h5py
import numpy as np
import pyarrow
import pyarrow.csv
import pyarrow.parquet
from astropy.io import fits

from dmreg.store.formats.shear.circles import Circle
from dmreg.store.formats.shear.cutouts import read_cutouts
from dmreg.store.formats.shear.settings import Settings
from dmreg.store.formats.tables.counting import count_rows

ROWS = 5_000_000
SIDE = 6.8  # degrees, for 30 galaxies in a square arcminute
FORMATS = ("fits", "parquet", "hdf5", "csv")


def survey() -> dict[str, np.ndarray]:
    rng = np.random.default_rng(0)
    ra, dec = rng.uniform(-SIDE / 2, SIDE / 2, (2, ROWS))
    g1, g2, m, other = 0.2 * rng.standard_normal((4, ROWS), np.float32)
    weight, z = rng.random((2, ROWS), np.float32)
    columns = {"ra": ra % 360, "dec": dec, "g1": g1, "g2": g2, "weight": weight, "z": 2 * z, "m": m / 10}
    columns["flags"] = (rng.random(ROWS) < 0.02).astype(np.int32)
    return columns | {f"flux_{number}": other for number in range(32)}


def write(path: Path, style: str) -> None:
    columns = survey()
    if style == "fits":
        fits.writeto(path, np.rec.fromarrays(list(columns.values()), names=list(columns)))
    elif style == "parquet":
        pyarrow.parquet.write_table(pyarrow.table(columns), path, use_dictionary=False)
    elif style == "csv":
        pyarrow.csv.write_csv(pyarrow.table(columns), path)
    else:
        with h5py.File(path, "w") as file:
            file.update(columns)


def measure(path: Path) -> str:
    steps = (np.arange(10) - 4.5) * SIDE / 10
    circles = [Circle(f"{ra}, {dec}", ra % 360, dec, 0.5) for ra in steps for dec in steps]
    settings = Settings(columns={"z": "z", "m": "m"}, where=["flags == 0"])
    start, cpu_start = time.perf_counter(), time.process_time()
    galaxies = sum(cutout.n_galaxies for cutout in read_cutouts(path, settings, circles))
    seconds, cpu = time.perf_counter() - start, time.process_time() - cpu_start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    start = time.perf_counter()
    rows = count_rows(path)
    return (
        f"{path.stat().st_size / 1e9:.2f} GB file: {galaxies:,} galaxies in {seconds:.1f} s ({cpu:.1f} s of CPU), "
        f"peak {peak:.2f} GB. Counted {rows:,} rows in {1000 * (time.perf_counter() - start):.0f} ms."
    )


if __name__ == "__main__":
    for style in sys.argv[1:] or FORMATS:
        with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
            path = Path(folder, "survey")
            pool.submit(write, path, style).result()
            print(style, pool.submit(measure, path).result(), flush=True)
