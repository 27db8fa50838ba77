# Three ways to predict a box's halos from its initial conditions, scored against p3m simulations.
kind: halo_mass
name: halo_catalogue
description: How well can the halos of a new box be predicted, without running its simulation?

cosmology: {omega_m: 0.32, sigma_8: 0.82}
simulation:
  force: p3m
  box_size: 32
  particles: 64
  train: [1, 2, 3, 4, 5, 6]
  validation: [7]
  test: [101, 102, 103, 104, 105, 106, 107, 108, 109, 110, 111, 112, 113, 114, 115, 116]

arms:
  field_cnn:
    description: A network sees the initial density and velocity round each particle. It makes no catalogue.
    model.type: field_cnn
  preview_fof:
    description: The groups of a short, coarse run, with their masses calibrated on the training boxes.
    model.type: preview_fof
  preview_cnn:
    description: A network corrects that run first.
    model.type: preview_cnn
    against: [field_cnn, preview_fof]
repeats: 3
