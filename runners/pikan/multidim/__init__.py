"""Collapse in two and three dimensions: its networks, its forces, and the N-body run that they are tested against."""
