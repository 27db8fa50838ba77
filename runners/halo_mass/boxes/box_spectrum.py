"""What a user's box says of its own linear power spectrum, beyond Ω_m and h."""

import math
from dataclasses import dataclass

from ....specs.errors import InputError
from ....specs.halo_boxes import BoxFiles

# Suites vary Ω_b from 0.03 to 0.07, and the measured Ω_b h² is 0.022.
LEAST_USUAL_OMEGA_B, MOST_USUAL_OMEGA_B = 0.025, 0.075


@dataclass(frozen=True)
class BoxSpectrum:
    """None leaves it to the spec's `cosmology`."""

    sigma_8: float | None = None
    omega_b: float | None = None  # Ω_b h²
    n_s: float | None = None


def box_spectrum(
    files: BoxFiles, stated_baryons: float | None, h: float, spec_sigma_8: float | None, label: str
) -> BoxSpectrum:
    """`files` is one box, and `stated_baryons` is the Ω_b in its headers."""
    sigma_8 = files.sigma_8[0] if files.sigma_8 else spec_sigma_8
    omega_b = None
    if files.omega_b:
        omega_b = files.omega_b[0]
    elif files.Omega_b:
        omega_b = files.Omega_b[0] * h**2
    if omega_b and stated_baryons:
        if not math.isclose(omega_b, stated_baryons * h**2, rel_tol=0.02):
            raise InputError(
                f"The spec gives {label} Ω_b = {omega_b / h**2:.4g}, but its header states {stated_baryons:.4g}. "
                f"omega_b is Ω_b h², and Omega_b is Ω_b. Write `Omega_b: [{stated_baryons:.4g}]`, or neither."
            )
    elif omega_b:
        _require_not_mixed_up(files, h, label)
    elif stated_baryons and sigma_8:  # without sigma_8, the spectrum is the spec's
        omega_b = stated_baryons * h**2
    n_s = files.n_s[0] if files.n_s else None
    return BoxSpectrum(sigma_8, omega_b, n_s)


def _require_not_mixed_up(files: BoxFiles, h: float, label: str) -> None:
    """Refuses a value that is unusual as what it is called, and usual as the other."""
    if files.omega_b and (given := files.omega_b[0]) > max(LEAST_USUAL_OMEGA_B, MOST_USUAL_OMEGA_B * h**2):
        raise InputError(
            f"omega_b is Ω_b h², so {given:g} would give {label} Ω_b = {given / h**2:.3g}. "
            f"If the number is Ω_b itself, as Quijote publishes it, write `Omega_b: [{given:g}]` in its place. "
            f"If it is not, write `Omega_b: [{given / h**2:.4g}]`."
        )
    if files.Omega_b and (given := files.Omega_b[0]) < LEAST_USUAL_OMEGA_B:
        raise InputError(
            f"Omega_b is Ω_b itself, but the {given:g} of {label} looks like Ω_b h². If it is, write "
            f"`omega_b: [{given:g}]` in its place. If it is not, write `omega_b: [{given * h**2:.4g}]`."
        )
