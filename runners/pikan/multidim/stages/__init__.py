"""The stages of collapse in two and three dimensions, and their planning."""
