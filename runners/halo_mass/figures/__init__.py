"""The figures of `halo_mass`."""
