"""What a model assumes beside its method. A plan makes these values, so this module imports no numpy."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from ...specs.lensing import Boost, Distribution


@dataclass(frozen=True)
class Geometry:
    """Where the halos and the galaxies are, in flat ΛCDM."""

    lens_redshift: float
    source_redshift: float
    omega_m: float


@dataclass(frozen=True)
class Priors:
    """Those that the method uses."""

    distributions: dict[str, Distribution] = field(default_factory=dict)  # by their names in the spec
    nfw_share: float | None = None
    competition_share: float = 0  # the chance that a sky's shapes follow the competition's formula

    def updated(self, distributions: Mapping[str, Distribution]) -> "Priors":
        return replace(self, distributions={**self.distributions, **distributions})


@dataclass(frozen=True)
class CatalogueOptions:
    """All that a spec says about a real catalogue, except where it is."""

    table: str | int | None
    columns: list[str] | dict[str, str] | None
    units: dict[str, str]
    shapes: str | None
    response: float | str | None
    where: list[str]
    ignore: list[str]
    convention: str
    halos: int | None


@dataclass(frozen=True)
class Radii:
    """The galaxies between these distances from a halo weigh it."""

    inner: float
    outer: float
    unit: str  # arcmin, or physical Mpc/h

    def in_arcsec(self, mpc_per_arcsec: float) -> tuple[float, float]:
        factor = 60 if self.unit == "arcmin" else 1 / mpc_per_arcsec
        return self.inner * factor, self.outer * factor


@dataclass(frozen=True)
class Weighing:
    """How a catalogue's halos are weighed."""

    radii: Radii
    centre_sigma: float | None = None  # arcsec
    mass_definition: str = "200c"
    boost: Boost | None = None
