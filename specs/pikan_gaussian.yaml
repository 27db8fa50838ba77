kind: pikan
name: pikan_gaussian
description: A two-dimensional Gaussian random field, to twice the time of its first shell crossing.

initial:
  gaussian: {dimensions: 2, seed: 1, smoothing: 0.05}
time: {end: 2.32}
compare: {metric: zeta_rms_error}
