# The question of vel_vs_density.yaml on small boxes, at the standard amplitude only.
kind: halo_mass
name: quickstart
description: Does the initial velocity field help a CNN to predict the final halo mass of each particle?

simulation:
  box_size: 32
  particles: 64
  train: [1, 2, 3, 4]
  validation: [5]
  test: [6, 7, 8, 9]
sample: {max_log_mass: 14}
image: {size: 15, resolution: 0.667}
training: {steps: 200}

arms:
  density: {image.channels: [density]}
  density+velocity: {image.channels: [density, velocity]}
  density+poisson: {image.channels: [density, poisson_velocity]}
repeats: 3
