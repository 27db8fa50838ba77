"""Reads, labels and predicts a 600³ snapshot, and one of a tenth the particles: python benchmarks/streaming.py

It takes a few minutes, and 25 GB of disk in the temporary folder.
"""

import json
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from timing import command

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
from writers import gadget_part, particle_mass, write_rockstar

DMREG, SIZE, PATCH = str(Path(sys.executable).with_name("dmreg")), 50.0, 6
STAGES = """
import sys
from dmreg import specs
from dmreg.runners.execution.backend import Executor, Backend
from dmreg.runners.pipeline.plan import Plan
from dmreg.runners.execution.progress import Progress
from dmreg.store.home import Home
plan = Plan(specs.load(sys.argv[1]), Home())
executor = Executor(plan.graph, Backend(Home(), Progress(quiet=True)))
box = plan.runs[0].stages.test.arguments.boxes[0]
for stage in {"seen": [box.seen], "channels": box.channels, "halos": [box.halos]}[sys.argv[2]]:
    executor.ensure(stage)
"""


def write_box(folder: Path, side: int, seed: int) -> dict[str, str]:
    """A lattice moved by a few waves, in parts of unsorted rows. Its halos are cubes of it where the flow converges."""
    folder.mkdir()
    rng, q = np.random.default_rng(seed), (np.arange(side) + 0.5) * (SIZE / side)
    k, phases = 2 * np.pi / SIZE * np.arange(3, 12), rng.uniform(0, 2 * np.pi, (3, 9))
    shift = np.sum(0.004 / k * np.sin(k * q[:, None, None] + phases), axis=2).T
    density = -np.gradient(shift, axis=1)[:, : side // PATCH * PATCH : PATCH]
    slabs = np.array_split(np.arange(side), side // 10)
    for number, planes in enumerate(slabs):
        ids = rng.permutation(np.arange(planes[0] * side**2, (planes[-1] + 1) * side**2))
        index = np.unravel_index(ids, (side,) * 3)
        positions, moved = (np.stack([np.float32(f[n])[index[n]] for n in range(3)], 1) for f in (q + shift, shift))
        gadget_part(
            f"{folder}/snap.{number}", positions, 567 * moved, ids, SIZE, 100, side**3, len(slabs), id_type="u4"
        )
    depth = density[0][:, None, None] + density[1][:, None] + density[2]
    corners = np.argwhere(depth > np.quantile(depth, 0.6)) * PATCH
    offsets = np.ravel_multi_index(np.indices((PATCH,) * 3).reshape(3, -1), (side,) * 3)

    def members() -> Iterator[np.ndarray]:
        for some in np.array_split(corners, 50):
            yield np.ravel_multi_index(some.T, (side,) * 3)[:, None] + offsets

    masses, count = 10 ** (11.5 + 0.8 * depth[tuple(corners.T // PATCH)] / depth.std() / 2), len(corners)
    catalogue = (
        q[corners],
        np.cbrt(masses / (4 / 3 * np.pi * 325 * 8.841e10)),
        masses,
        np.full(count, PATCH**3),
        members(),
    )
    write_rockstar(folder / "halos_0.0.bin", *catalogue, SIZE, 1e10 * particle_mass(SIZE, side**3))
    return {"initial": f"{folder}/snap", "halos": f"{folder}/halos_0.0.bin"}


def write_spec(path: Path, train: dict[str, str], test: dict[str, str]) -> str:
    simulation = {"source": "files", "train": [train], "test": [test]}
    spec = {"kind": "halo_mass", "simulation": simulation, "image": {"resolution": 0.5}, "training": {"steps": 40}}
    path.write_text(json.dumps(spec))
    return str(path)


def main() -> None:
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        os.environ["DMREG_HOME"] = f"{folder}/home"
        small = [write_box(folder / f"small{seed}", 120, seed) for seed in (1, 2)]
        command([DMREG, "run", write_spec(folder / "model.yaml", *small)], {})
        command([DMREG, "promote", "model", "--name", "m", "--force"], {})
        totals = []
        for side in (278, 600):
            box = write_box(folder / str(side), side, 3)
            # Only the test box's stages are run, so the training box need be no more than another name for it.
            (folder / f"{side}b").symlink_to(folder / str(side))
            twin = {role: path.replace(f"/{side}/", f"/{side}b/") for role, path in box.items()}
            stages = [sys.executable, "-c", STAGES, write_spec(folder / "box.yaml", twin, box)]
            predict = [DMREG, "predict", "m", box["initial"], "--out", f"{folder}/out", "--allow-extrapolation"]
            found = {
                "hash and read": command([*stages, "seen"], {}),
                "fields": command([*stages, "channels"], {}),
                "labels": command([*stages, "halos"], {}),
                "prediction": command(predict, {}),
            }
            for name, (_, seconds, memory) in found.items():
                print(f"{side}³, {name}: {seconds:.1f} s, {memory:.0f} MB", flush=True)
            totals.append(sum(seconds for _, seconds, _ in found.values()))
            shutil.rmtree(folder / str(side))
        print(f"{totals[1] / totals[0]:.1f} times as long for {(600 / 278) ** 3:.2f} times the particles")


if __name__ == "__main__":
    main()
