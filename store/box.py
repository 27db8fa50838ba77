"""What is known about a periodic simulation box without reading its particles."""

from dataclasses import dataclass

from ..specs.units import CRITICAL_DENSITY


@dataclass(frozen=True)
class Box:
    size: float  # comoving Mpc/h
    n_particles: int
    particle_mass: float  # Msun/h
    redshift: float
    omega_m: float
    h: float | None  # None where a file does not say, and none of its units needs it

    @property
    def spacing(self) -> float:
        """Mean distance between particles, in Mpc/h."""
        return self.size / self.n_particles ** (1 / 3)

    @property
    def matter_per_particle(self) -> float:
        """In Msun/h. It is more than `particle_mass` where the baryons are particles of their own."""
        return self.omega_m * CRITICAL_DENSITY * self.spacing**3

    def particle_mass_like(self, other: "Box") -> float:
        """In Msun/h, if its particles held the share of the matter that the other's do."""
        return other.particle_mass * (self.spacing / other.spacing) ** 3 * self.omega_m / other.omega_m

    def has_lighter_particles_than(self, other: "Box") -> bool:
        """By more than a header's rounding."""
        return self.particle_mass < 0.999 * other.particle_mass
