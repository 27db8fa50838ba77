"""Where a `halo_mass` spec's boxes come from: the built-in simulation, or a user's files."""

import re
from typing import Annotated, Literal

from pydantic import Field, model_validator

from .base import UserPath
from .section import Section, Seed

SPLITS = ("train", "validation", "test")
MAX_BOXES = 10_000  # in a split
FOR_EACH_BOX = ("sigma_8", "omega_b", "Omega_b", "n_s")
TEMPLATE = re.compile(r"\{i(?::(0\d)d?)?\}")  # {i}, or {i:03} for three digits


class BuiltinSimulation(Section):
    source: Literal["builtin"] = Field(default="builtin", description="dmreg's own particle-mesh simulation, to z = 0.")
    box_size: float = Field(default=50, ge=1, le=10_000, description="Side of a box, in Mpc/h.")
    particles: int = Field(default=96, ge=8, le=1024, description="Particles along a side.")
    force: Literal["mesh", "p3m"] = Field(
        default="mesh", description="p3m adds the pull of close pairs to the mesh's, which small halos need to form."
    )
    mesh: int | None = Field(
        default=None, ge=8, le=2048, description="Force cells along a side; by default 2 × particles, or 3 × for p3m."
    )
    steps: int | None = Field(
        default=None, ge=1, le=10_000, description="Time steps, uniform in √a; by default 40, or 50 for p3m."
    )
    z_ini: float = Field(default=100, ge=1, le=1000, description="Redshift of the initial conditions.")
    lpt_order: int = Field(default=1, ge=1, le=2, description="Of the initial conditions: 1 is Zel'dovich, 2 is 2LPT.")
    z_input: float | None = Field(
        default=None, gt=0, description="Redshift of the snapshot that the network sees; by default z_ini."
    )
    train: list[Seed] = Field(default=[1, 2], min_length=1, description="Seeds of the training boxes.")
    validation: list[Seed] = Field(
        default=[], description="Seeds of the validation boxes; with none, a slab of each training box is held out."
    )
    test: list[Seed] = Field(default=[100], min_length=1, description="Seeds of the test boxes.")

    def boxes(self, split: str) -> list[int]:
        return getattr(self, split)


class BoxFiles(Section):
    initial: UserPath = Field(description="The snapshot that the network sees. A split one needs no part number.")
    final: UserPath | None = Field(default=None, description="The same simulation's snapshot that holds the halos.")
    halos: UserPath | None = Field(
        default=None,
        description="A Rockstar, FoF/Subfind or group_tab catalogue; without one, dmreg runs FoF on `final`.",
    )
    i: Annotated[list[Seed], Field(min_length=2, max_length=2)] | None = Field(
        default=None, description="The first and last number that replaces {i} or {i:03} in the paths."
    )
    sigma_8: list[Annotated[float, Field(gt=0, le=100)]] | None = Field(
        default=None, description="One for each box. With its header's Ω_m and h, it sets the box's theory curve."
    )

    omega_b: list[Annotated[float, Field(ge=0.001, le=0.1)]] | None = Field(
        default=None, description="Ω_b h² of each box, as in `cosmology.omega_b`, such as 0.022. For its theory curve."
    )
    Omega_b: list[Annotated[float, Field(ge=0.005, le=0.5)]] | None = Field(
        default=None, description="In place of `omega_b`: Ω_b itself, as Quijote publishes it, such as 0.049."
    )
    n_s: list[Annotated[float, Field(ge=0.5, le=1.5)]] | None = Field(
        default=None, description="The primordial spectral index of each box. For its theory curve."
    )

    @property
    def paths(self) -> dict[str, str]:
        return {role: path for role in ("initial", "final", "halos") if (path := getattr(self, role))}

    @property
    def numbers(self) -> range:
        return range(self.i[0], self.i[1] + 1) if self.i else range(1)

    @model_validator(mode="after")
    def _is_whole(self) -> "BoxFiles":
        if len(self.paths) < 2:
            raise ValueError("needs `final`, `halos` or both")
        if any(bool(TEMPLATE.search(path)) != bool(self.i) for path in self.paths.values()):
            raise ValueError("needs {i} in every path together with `i: [first, last]`, or neither")
        if not self.numbers:
            raise ValueError("has an `i` whose last number is below its first")
        for name in FOR_EACH_BOX:
            if (values := getattr(self, name)) is not None and len(values) != len(self.numbers):
                raise ValueError(f"has {len(values)} values of {name} for {len(self.numbers)} boxes")
        if self.omega_b and self.Omega_b:
            raise ValueError("has both omega_b, which is Ω_b h², and Omega_b, which is Ω_b. Give only one")
        return self

    def box(self, number: int) -> "BoxFiles":
        """One box of the range."""
        paths = {
            role: TEMPLATE.sub(lambda match: format(number, match[1] or ""), path) for role, path in self.paths.items()
        }
        place = self.numbers.index(number)
        own = {name: [values[place]] for name in FOR_EACH_BOX if (values := getattr(self, name))}
        return self.model_copy(update=paths | own | {"i": self.i and [number, number]})


class FileUnits(Section):
    length_unit: float | None = Field(default=None, gt=1e-30, lt=1e30, description="Mpc/h in a stored length.")
    mass_unit: float | None = Field(default=None, gt=1e-30, lt=1e30, description="Msun/h in a stored mass.")
    velocity_unit: float | None = Field(default=None, gt=1e-30, lt=1e30, description="km/s in a stored velocity.")
    omega_m: float | None = Field(default=None, gt=0, le=1, description="Ω_m.")
    h: float | None = Field(default=None, ge=0.2, le=1.5, description="H0 over 100 km/s/Mpc.")
    redshift: float | None = Field(default=None, gt=0, le=10_000, description="Of the initial conditions.")
    box_size: float | None = Field(default=None, gt=1e-30, lt=1e30, description="Side of a box, in Mpc/h.")


class FileSimulation(Section):
    source: Literal["files"] = Field(default="files", description="Your own simulations.")
    train: list[BoxFiles] = Field(min_length=1, description="The training boxes.")
    validation: list[BoxFiles] = Field(
        default=[], description="The validation boxes; with none, a slab of each training box is held out."
    )
    test: list[BoxFiles] = Field(min_length=1, description="The test boxes.")
    units: FileUnits = Field(default=FileUnits(), description="Used only where a snapshot does not state its own.")

    @model_validator(mode="after")
    def _is_not_endless(self) -> "FileSimulation":
        for split in SPLITS:
            if (count := sum(len(files.numbers) for files in getattr(self, split))) > MAX_BOXES:
                raise ValueError(f"has {count:,} {split} boxes, over the limit of {MAX_BOXES:,}")
        return self

    def boxes(self, split: str) -> list[BoxFiles]:
        return [files.box(number) for files in getattr(self, split) for number in files.numbers]
