"""The stages of `lensing`."""
