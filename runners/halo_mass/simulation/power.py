"""The linear matter power spectrum, from CAMB."""

import camb
import numpy as np

REFERENCE_AMPLITUDE = 2e-9

# CAMB's time grows quickly with its largest k, so it extrapolates the smooth tail beyond this.
COMPUTED_K_MAX = 20.0  # 1/Mpc


def linear_power(h: float, omega_cdm: float, omega_b: float, n_s: float) -> tuple[np.ndarray, np.ndarray]:
    """k in h/Mpc and P(k) at z = 0 in (Mpc/h)³, for A_s = REFERENCE_AMPLITUDE and massless neutrinos.

    `omega_cdm` and `omega_b` are physical densities, Ω h². P is proportional to A_s.
    """
    parameters = camb.set_params(
        H0=100 * h,
        omch2=omega_cdm,
        ombh2=omega_b,
        As=REFERENCE_AMPLITUDE,
        ns=n_s,
        mnu=0,
        nnu=3.046,
        TCMB=2.725,
        WantCls=False,
    )
    parameters.set_matter_power(redshifts=[0], kmax=COMPUTED_K_MAX)
    spectrum = camb.get_results(parameters).get_matter_power_interpolator(nonlinear=False, extrap_kmax=1e4)
    k = np.geomspace(1e-4, 1e4, 1601)
    return k, spectrum.P(0, k)  # pyright: ignore[reportAttributeAccessIssue]
