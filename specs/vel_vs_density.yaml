# Does the initial velocity field help to predict halo masses? After arXiv:2112.14743.
kind: halo_mass
name: vel_vs_density
description: Does the initial velocity field help a CNN to predict the final halo mass of each particle?

cosmology: {h: 0.67, omega_cdm: 0.122, omega_b: 0.021, A_s: 2e-9, n_s: 0.96}
simulation:
  source: builtin
  box_size: 50
  particles: 96
  z_ini: 100
  train: [1, 2, 3, 4, 5, 6, 7]
  validation: [8]
  test: [201, 202, 203, 204]
sample: {max_log_mass: 14}
image: {size: 15, resolution: 0.667, channels: [density, velocity]}
model: {type: field_cnn}
loss: {type: mass_bins}
training: {steps: 400}

# The first arm is the baseline.
arms:
  density:
    description: The network sees the initial density.
    image.channels: [density]
  density+velocity:
    description: It also sees the initial velocity.
    image.channels: [density, velocity]
    against: [density, density+poisson]
  density+poisson:
    description: >-
      A control. Its velocity is solved from the density, so it holds no new information.
      It gains only by reach beyond the image.
    image.channels: [density, poisson_velocity]
grid: {cosmology.A_s: [2e-9, 2e-8, 8e-8]}
repeats: 3
