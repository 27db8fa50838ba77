"""Readers of halo catalogues that list their members: Rockstar, and FoF/Subfind."""
