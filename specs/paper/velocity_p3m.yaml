# The main job at the standard amplitude, with its control, on halos formed with the short-range force.
extends: ../vel_vs_density.yaml
name: paper_velocity_p3m
description: Does the verdict on velocity hold when the simulation resolves small halos?

simulation: {force: p3m}
grid: null
