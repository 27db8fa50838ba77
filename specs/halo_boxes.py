"""Where a `halo_mass` spec's boxes come from: the built-in simulation, or a user's files."""

import re
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Discriminator, Field, SerializerFunctionWrapHandler, Tag, model_serializer, model_validator

from .base import UserPath
from .loading.merging import merge, shape_of
from .section import Section, Seed
from .units import CRITICAL_DENSITY

SPLITS = ("train", "validation", "test")
MAX_BOXES = 10_000  # in a split
FOR_EACH_BOX = ("sigma_8", "omega_b", "Omega_b", "n_s")
TEMPLATE = re.compile(r"\{i(?::(0\d)d?)?\}")  # {i}, or {i:03} for three digits


Hubble = Annotated[float, Field(ge=0.2, le=1.5)]
Matter = Annotated[float, Field(gt=0, le=1)]
ColdMatter = Annotated[float, Field(gt=0, lt=1)]
Baryons = Annotated[float, Field(ge=0.005, le=0.1)]
Sigma8 = Annotated[float, Field(ge=0.001, le=20)]
Amplitude = Annotated[float, Field(gt=0, le=1e-6)]
Tilt = Annotated[float, Field(ge=0.5, le=1.5)]


class _CosmologyFields(Section):
    # Each pair says one thing in two ways. One that is given later displaces the other.
    either_or: ClassVar[tuple[tuple[str, str], ...]] = (("omega_m", "omega_cdm"), ("sigma_8", "A_s"))

    @model_validator(mode="after")
    def _has_no_pair(self) -> Self:
        for first, second in self.either_or:
            if getattr(self, first) is not None and getattr(self, second) is not None:
                raise ValueError(f"has both {first} and {second}, which set the same thing. Give only one")
        return self

    @model_serializer(mode="wrap")
    def _without_unused(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {name: value for name, value in serialize(self).items() if value is not None}


class Cosmology(_CosmologyFields):
    h: Hubble = Field(default=0.67, description="H0 over 100 km/s/Mpc.")
    omega_m: Matter | None = Field(
        default=None, description="Ω_m, the share of matter today, such as 0.3. In place of `omega_cdm`."
    )
    omega_cdm: ColdMatter | None = Field(default=0.122, description="Physical density of cold dark matter, Ω_cdm h².")
    omega_b: Baryons = Field(default=0.021, description="Physical density of baryons, Ω_b h².")
    sigma_8: Sigma8 | None = Field(
        default=None, description="σ8, the rms linear contrast in spheres of 8 Mpc/h at z = 0. In place of `A_s`."
    )
    A_s: Amplitude | None = Field(default=2e-9, description="Primordial amplitude at k = 0.05/Mpc, such as 2e-9.")
    n_s: Tilt = Field(default=0.96, description="Primordial spectral index.")

    @model_validator(mode="before")
    @classmethod
    def _without_displaced_defaults(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        return {second: None for first, second in cls.either_or if given.get(first) is not None} | given

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        for first, second in self.either_or:
            if getattr(self, first) is None and getattr(self, second) is None:
                raise ValueError(f"needs a value of {first} or of {second}")
        return self

    @property
    def matter(self) -> float:
        """Ω_m, however it was given."""
        return self.omega_m or (self.cold_matter + self.omega_b) / self.h**2

    @property
    def cold_matter(self) -> float:
        """Ω_cdm h², however it was given."""
        return self.omega_cdm or self.matter * self.h**2 - self.omega_b

    @property
    def fault(self) -> str | None:
        """Why no flat universe has these densities."""
        if self.matter > 1:
            return (
                f"Ω_m = (omega_cdm + omega_b) / h² is {self.matter:.3g}; a flat universe allows 1. "
                "To give Ω_m itself, write omega_m."
            )
        if self.cold_matter <= 0:
            baryons = self.omega_b / self.h**2
            return f"omega_m is {self.matter:g}, but the baryons alone have Ω_b = omega_b / h² = {baryons:.3g}."
        return None

    def changed(self, **fields: float) -> "Cosmology":
        return Cosmology.model_validate(merge(self.model_dump(), fields, shape_of(Cosmology)))


class SeededBox(_CosmologyFields):
    """A built-in box. What it leaves out is as in the spec's `cosmology`."""

    seed: Seed = Field(description="Of the box's random ripples.")
    h: Hubble | None = Field(default=None, description="The box's own `cosmology.h`.")
    omega_m: Matter | None = Field(default=None, description="The box's own Ω_m.")
    omega_cdm: ColdMatter | None = Field(default=None, description="The box's own Ω_cdm h², in place of `omega_m`.")
    omega_b: Baryons | None = Field(default=None, description="The box's own Ω_b h².")
    sigma_8: Sigma8 | None = Field(default=None, description="The box's own σ8.")
    A_s: Amplitude | None = Field(default=None, description="The box's own A_s, in place of `sigma_8`.")
    n_s: Tilt | None = Field(default=None, description="The box's own spectral index.")

    @property
    def own_fields(self) -> dict[str, float]:
        return {name: value for name, value in self if name != "seed" and value is not None}

    def cosmology(self, of_spec: Cosmology) -> Cosmology:
        return of_spec.changed(**self.own_fields) if self.own_fields else of_spec


def _json_type(box: object) -> str:
    return "object" if isinstance(box, dict | SeededBox) else "integer"


BuiltinBox = Annotated[Annotated[Seed, Tag("integer")] | Annotated[SeededBox, Tag("object")], Discriminator(_json_type)]


class BuiltinSimulation(Section):
    source: Literal["builtin"] = Field(default="builtin", description="dmreg's own simulation.")
    box_size: float = Field(default=50, ge=1, le=10_000, description="Side of a box, in Mpc/h.")
    particles: int = Field(default=96, ge=8, le=1024, description="Particles along a side.")
    force: Literal["mesh", "p3m"] = Field(
        default="mesh", description="p3m adds the pull of close pairs to the mesh's, which small halos need to form."
    )
    mesh: int | None = Field(
        default=None,
        ge=8,
        le=2048,
        description="Force cells along a side; by default 2 × particles. p3m rounds it up to a multiple of them.",
    )
    steps: int | None = Field(
        default=None, ge=1, le=10_000, description="Time steps to z_final, uniform in √a; by default 40, or 80 for p3m."
    )
    z_ini: float = Field(default=100, ge=1, le=1000, description="Redshift of the initial conditions.")
    z_final: float = Field(default=0, ge=0, description="Redshift at which the run ends, and the halos are found.")
    lpt_order: int = Field(default=1, ge=1, le=2, description="Of the initial conditions: 1 is Zel'dovich, 2 is 2LPT.")
    z_input: float | None = Field(
        default=None, gt=0, description="Redshift of the snapshot that the network sees; by default z_ini."
    )
    train: list[BuiltinBox] = Field(
        default=[1, 2],
        min_length=1,
        description="The training boxes. Each is a seed, or adds fields of `cosmology`: `{seed: 3, omega_m: 0.25}`.",
    )
    validation: list[BuiltinBox] = Field(
        default=[], description="The validation boxes, likewise; with none, a slab of each training box is held out."
    )
    test: list[BuiltinBox] = Field(default=[100], min_length=1, description="The test boxes, likewise.")

    def boxes(self, split: str) -> list[SeededBox]:
        return [SeededBox(seed=box) if isinstance(box, int) else box for box in getattr(self, split)]

    def particle_mass(self, cosmology: Cosmology) -> float:
        """In Msun/h."""
        return cosmology.matter * CRITICAL_DENSITY * (self.box_size / self.particles) ** 3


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
