"""The arguments of these stages."""

from dataclasses import dataclass
from typing import ClassVar, Generic

from .....specs.pikan import Architecture, Background, Initial, OptimiserSettings
from ....pipeline.stage import Arguments, Input

STAGES = "dmreg.runners.pikan.multidim.stages"


@dataclass(frozen=True)
class Lattices:
    """Points along each axis, on which the force is found."""

    points: list[int]
    smooth_points: list[int]  # while matter is a single stream


@dataclass(frozen=True)
class RunReference(Arguments):
    function: ClassVar[str] = f"{STAGES}.reference:run"

    initial: Initial
    background: Background
    start: float
    end: float
    times: list[float]  # the τ of the tables
    particles: list[int]  # along each axis
    steps: int


@dataclass(frozen=True)
class FitSolution(Arguments):
    function: ClassVar[str] = f"{STAGES}.fit:run"

    initial: Initial
    background: Background
    edges: list[float]  # of the chunks
    architecture: Architecture
    intervals: list[int]  # of the splines along each axis
    terms: int  # the polynomials of τ
    collapse_time: float
    lattices: Lattices
    times: int  # in a chunk
    optimiser: OptimiserSettings
    max_residual: float
    seed: int


@dataclass(frozen=True)
class ValidateSolution(Arguments, Generic[Input]):
    function: ClassVar[str] = f"{STAGES}.evaluate:validate"

    fit: Input
    lattices: Lattices  # the same for every run of one problem, so that residuals can be compared


@dataclass(frozen=True)
class CompareWithReference(Arguments, Generic[Input]):
    function: ClassVar[str] = f"{STAGES}.evaluate:test"

    fit: Input
    validation: Input
    reference: Input
    times: list[float]  # the τ of the tables
    points: int  # their values of q along each axis
    max_error: float
