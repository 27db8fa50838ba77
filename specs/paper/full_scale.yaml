# The set-up of arXiv:2112.14743 itself, for a cluster. `dmreg plan` gives its cost.
# The paper runs gevolution and Rockstar: to use such boxes, set simulation.source to files.
kind: halo_mass
name: paper_full_scale
description: Does velocity help, at the paper's own size?

cosmology: {h: 0.67, omega_cdm: 0.122, omega_b: 0.021, A_s: 2e-9, n_s: 0.96}
simulation:
  box_size: 50
  particles: 600
  mesh: 600
  steps: 200                    # the paper does not give its own
  z_ini: 100
  train: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]
  test: [201]
# Its range is 10.5 to 14 in Msun, which is this in Msun/h, in 40 bins.
sample: {min_log_mass: 10.326, max_log_mass: 13.826, bin_width: 0.0875}
image: {size: 15, resolution: 0.5}
model: {type: paper_cnn, scored_particles: 280000}
loss: {type: mse}
training: {steps: 46875, batch_size: 64}   # ten passes over its 300,000 images; it does not say how many

arms:
  density: {image.channels: [voxel_counts]}
  density+velocity: {image.channels: [voxel_counts, voxel_velocity]}
grid: {cosmology.A_s: [2e-9, 1e-8, 2e-8, 8e-8]}
repeats: 5
figures: [ncp, variance, convergence, ratio, deviation, violins, speeds]
