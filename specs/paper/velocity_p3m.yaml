# The main job at the standard amplitude, with its control, on halos formed with the short-range force.
# The network's shape was chosen on boxes 8 to 10, so the test boxes are new ones.
extends: ../vel_vs_density.yaml
name: paper_velocity_p3m
description: Does the verdict on velocity hold when the simulation resolves small halos?

simulation: {force: p3m, test: [101, 102, 103, 104]}
grid: null
