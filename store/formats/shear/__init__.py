"""Real shear catalogues: what their columns mean, what must be asked of them, and their calibration."""
