"""Collapse in one dimension: its networks, its force, and the sheet solver that they are tested against."""
