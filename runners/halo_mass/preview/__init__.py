"""Halo catalogues from a preview: a short, coarse run from the same initial conditions, which a model corrects."""
