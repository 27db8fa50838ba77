# The KAN has 1,408 parameters a chunk and the MLP 1,414. All arms get the same chunks and points.
extends: pikan_2d.yaml
name: kan_vs_mlp_2d
description: Does a KAN solve two-dimensional collapse better than an MLP of the same size?

time: {end: 1.5}
output: {times: [1.5]}
collocation: {points: 128}
reference: {particles: 512}
arms:
  kan:
    description: Each layer is solved exactly in turn, which only this KAN allows.
    model: {type: kan, widths: [8], grid: {q: 32}}
  kan by L-BFGS:
    description: The same network with the MLP's optimiser.
    model: {type: kan, widths: [8], grid: {q: 32}}
    optimiser: {type: lbfgs, steps: 8}
  mlp by L-BFGS:
    model: {type: mlp, widths: [32, 32]}
    optimiser: {type: lbfgs, steps: 8}
    against: [kan, kan by L-BFGS]
repeats: 3
