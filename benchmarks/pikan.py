"""A training step beside pykan, whole solutions, and queries: python benchmarks/pikan.py"""

import time

import numpy as np
import torch
from kan import KAN
from timing import race, show

from dmreg.runners.pikan.onedim.course import LineCourse
from dmreg.runners.pikan.onedim.networks import build_network
from dmreg.runners.pikan.onedim.residual import LeastSquares
from dmreg.runners.pikan.onedim.sheets import evolve
from dmreg.runners.pikan.onedim.solution import Chunk, Design, Solution
from dmreg.runners.pikan.optimisers import Adam
from dmreg.runners.pikan.training import train
from dmreg.runners.pikan.universe import Background, zeldovich
from dmreg.specs import pikan as sections

INITIAL = zeldovich([sections.Mode(k=1, amplitude=1)], Background(), 0.9)


def training_step() -> None:
    """The paper's network on 1,428 points. dmreg's step includes the force, and pykan's does not."""
    model = sections.Kan(widths=[8, 12, 8], base="silu", grid=sections.Grid(q=16, tau=16, hidden=19))
    design = Design(model, [0.9, 3], Background(), True, False, [0.0])
    chunk, q = Chunk(design, 0.9, 3, build_network(model)), design.grid(82, 0.5)
    problem = LeastSquares(chunk, q, INITIAL.at(q), 13)
    ours = Adam(chunk.network, problem, sections.Adam(learning_rate=1e-3, decay=False))

    theirs = KAN([2, 8, 12, 8, 1], grid=16, k=3, auto_save=False).speed()
    adam, points = torch.optim.Adam(theirs.parameters()), 2 * torch.rand(problem.features.shape[1], 2) - 1

    def pykan_step() -> None:
        inputs = points.clone().requires_grad_()
        zeta = theirs(inputs)[:, 0]
        velocity = torch.autograd.grad(zeta.sum(), inputs, create_graph=True)[0][:, 1]
        acceleration = torch.autograd.grad(velocity.sum(), inputs, create_graph=True)[0][:, 1]
        adam.zero_grad()
        (acceleration + velocity - zeta - 1).square().mean().backward()
        adam.step()

    show(f"One step on {len(points)} points", race({"dmreg": lambda: ours.step(0), "pykan": pykan_step}, rounds=10))


def whole_solution() -> None:
    model = sections.Kan(widths=[3], grid=sections.Grid(q=16, hidden=sections.USUAL_INTERVALS))
    design = Design(model, np.geomspace(0.9, 10, 21).tolist(), Background(), True, True, [0.0])
    solution, started = Solution(design, INITIAL), time.perf_counter()
    train(LineCourse(solution, sections.LevenbergMarquardt(), 343, 8, seed=0), tolerance=0.02)
    seconds = time.perf_counter() - started
    exact = next(evolve(INITIAL, Background(), [10], 16384, 1e-4))
    started = time.perf_counter()
    quick = next(evolve(INITIAL, Background(), [10], 2048, 2e-3))
    sheet_seconds = time.perf_counter() - started
    for name, zeta, spent in (
        ("KAN", solution(exact.q, 10)[0], seconds),
        ("2,048 sheets", quick.at(exact.q)[0], sheet_seconds),
    ):
        print(f"To τ = 10: {name} {spent:.2g} s, ζ within {abs(zeta - exact.zeta).max() / abs(exact.zeta).max():.2%}")
    rng = np.random.default_rng(0)
    for name, q, tau in (
        ("1,000 × 100 grid", np.linspace(-0.5, 0.5, 1000), np.linspace(0.9, 10, 100)[:, None]),
        ("a million scattered points", rng.uniform(-0.5, 0.5, 10**6), rng.uniform(0.9, 10, 10**6)),
    ):
        print(f"Query, {name}: {race({'': lambda q=q, tau=tau: solution(q, tau)}, rounds=1)['']:.2g} s")


if __name__ == "__main__":
    training_step()
    whole_solution()
