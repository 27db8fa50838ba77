"""The `pikan` kind: a physics-informed network solves the collapse of cold dark matter in one dimension."""
