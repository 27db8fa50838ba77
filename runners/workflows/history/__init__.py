"""Logged runs as things to judge: their kinds, their sibling repeats, and the gates of a promotion."""
