"""From a sky to its halos: priors, samplers, point methods, and the positions to report."""
