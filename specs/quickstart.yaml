# The question of vel_vs_density.yaml on small boxes, at the standard amplitude only.
kind: halo_mass
name: quickstart
description: Does the initial velocity field help a CNN to predict the final halo mass of each particle?

simulation:
  box_size: 32
  particles: 64
  train: [1, 2, 3]
  validation: [4]
  test: [5, 6, 7, 8]
sample: {max_log_mass: 14}
image: {size: 15, resolution: 0.667}
training: {steps: 100}

arms:
  density:
    description: The network sees the initial density.
    image.channels: [density]
  density+velocity:
    description: It also sees the initial velocity.
    image.channels: [density, velocity]
  density+poisson:
    description: >-
      A control. Its velocity is solved from the density, so it holds no new information.
      It gains only by reach beyond the image.
    image.channels: [density, poisson_velocity]
repeats: 3
