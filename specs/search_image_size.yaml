# dmreg study specs/search_image_size.yaml
extends: vel_vs_density.yaml
name: search_image_size
description: How much of the initial conditions should the network see, and how finely?

arms: null
grid: null
repeats: 1
search:
  trials: 12
  objective: mse
  prune: true
  space:
    image.size: {low: 7, high: 31, step: 4}
    image.resolution: {low: 0.5, high: 2, log: true}
