"""Readers of particle snapshots: Gadget's binary formats, and the HDF5 of Gadget, AREPO and SWIFT."""
