"""Readers of users' files. They convert to Mpc/h, Msun/h and peculiar km/s."""
