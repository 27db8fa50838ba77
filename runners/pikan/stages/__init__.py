"""The stages of `pikan`."""
