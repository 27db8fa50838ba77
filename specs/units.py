"""Inside dmreg, lengths are in comoving Mpc/h, masses in Msun/h and velocities in peculiar km/s."""

CRITICAL_DENSITY = 2.77536627e11  # (Msun/h) / (Mpc/h)³
MAX_VOXELS = 1024  # a side of a box
MAX_HALOS = 3  # in a lensed sky
PRIOR_SIGMAS = 4  # a normal or log-normal prior ends this many standard deviations out
FIELD_CUT = 4.5  # a Gaussian field of `pikan` has no waves beyond this wavenumber × smoothing length
