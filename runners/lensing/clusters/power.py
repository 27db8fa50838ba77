"""The non-linear matter power spectrum, from CAMB's halofit (Takahashi et al. 2012)."""

import camb
import numpy as np

from ....specs.errors import InputError
from .structure import POWER_REDSHIFTS, WAVENUMBERS

# They change the error of a mass far less than Ω_m and σ_8 do.
HUBBLE = 0.7
BARYON_SHARE = 0.16
SPECTRAL_INDEX = 0.96
TRIAL_AMPLITUDE = 2e-9
COMPUTED_K_MAX = 20.0  # 1/Mpc


def nonlinear_power(omega_m: float, sigma_8: float) -> np.ndarray:
    """P in (Mpc/h)³, at POWER_REDSHIFTS × WAVENUMBERS."""
    try:
        parameters = camb.set_params(
            H0=100 * HUBBLE,
            ombh2=BARYON_SHARE * omega_m * HUBBLE**2,
            omch2=(1 - BARYON_SHARE) * omega_m * HUBBLE**2,
            As=TRIAL_AMPLITUDE,
            ns=SPECTRAL_INDEX,
            mnu=0,
            WantCls=False,
            halofit_version="takahashi",
        )
        parameters.set_matter_power(redshifts=POWER_REDSHIFTS[::-1].tolist(), kmax=COMPUTED_K_MAX, nonlinear=True)
        results = camb.get_results(parameters)
        amplitude = TRIAL_AMPLITUDE * (sigma_8 / results.get_sigma8_0()) ** 2
        results.Params.InitPower.set_params(As=amplitude, ns=SPECTRAL_INDEX)
        results.calc_power_spectra()
        spectrum = results.get_matter_power_interpolator(nonlinear=True, extrap_kmax=2 * WAVENUMBERS[-1])
    except (camb.CAMBError, camb.CAMBValueError) as error:
        raise InputError(
            f"CAMB has no power spectrum for omega_m = {omega_m:g} and sigma_8 = {sigma_8:g}: {error} "
            "Change them, or set `large_scale_structure: false` under `lens`."
        ) from None
    return spectrum.P(POWER_REDSHIFTS, WAVENUMBERS)  # pyright: ignore[reportAttributeAccessIssue]
