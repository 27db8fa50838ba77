"""The halo finder beside scipy, and field_cnn beside the paper's network: python benchmarks/halo_mass.py"""

import numpy as np
import torch
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import cKDTree
from timing import race, show

from dmreg.runners.halo_mass.fof import friends_of_friends
from dmreg.runners.halo_mass.initial_conditions import lagrangian, linear_field
from dmreg.runners.halo_mass.nbody import evolve
from dmreg.runners.halo_mass.networks import build_network
from dmreg.runners.halo_mass.power import linear_power
from dmreg.store.box import Box
from dmreg.store.snapshot import Snapshot


def initial_conditions(particles: int, size: float) -> Snapshot:
    field = linear_field(*linear_power(0.67, 0.122, 0.021, 0.96), particles, size, seed=77)
    return lagrangian(field, Box(size, particles**3, 1, 100, 0.3186, 0.67))


def halo_finder(particles: int, size: float) -> None:
    positions, link = evolve(initial_conditions(particles, size), 2 * particles, 40), 0.2 * size / particles

    def with_scipy() -> np.ndarray:
        pairs = cKDTree(positions, boxsize=size).query_pairs(link, output_type="ndarray")
        graph = coo_array((np.ones(len(pairs), bool), pairs.T), (len(positions),) * 2)
        return connected_components(graph, directed=False)[1]

    ours, theirs = friends_of_friends(positions, size, link, 1)[0], with_scipy()
    assert ours.max() == theirs.max() == len(np.unique(ours.astype(np.int64) * len(ours) + theirs)) - 1
    sides = {"dmreg": lambda: friends_of_friends(positions, size, link, 20), "scipy": with_scipy}
    show(f"Friends-of-friends, {particles}³ particles, the same groups", race(sides))


@torch.no_grad()
def inference(voxels: int = 75, sampled: int = 2000) -> None:
    field = np.random.default_rng(0).standard_normal((voxels, voxels, voxels, 4), dtype=np.float32)
    field_cnn, paper_cnn = (
        build_network(model, 15, [False, True, True, True], 1).eval()
        for model in ({"type": "field_cnn", "width": 16}, {"type": "paper_cnn"})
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
    halo_finder(64, 32)
    halo_finder(128, 50)
    inference()
