"""Weighing real clusters: from galaxies in rings round a centre to the posterior of an NFW halo."""
