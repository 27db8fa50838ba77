"""Stages side by side in processes of this machine: their threads, their order, and the workers."""
