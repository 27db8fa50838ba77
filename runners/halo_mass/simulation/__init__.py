"""From a cosmology to halos: the power spectrum, initial conditions, the N-body run, FoF, and theory."""
