# The KAN has 396 parameters a chunk and the MLP 397. Both get the same chunks, points and steps.
extends: pikan_collapse.yaml
name: kan_vs_mlp
description: Does a KAN solve the collapse better than an MLP of the same size, in the same number of steps?

arms:
  kan: {model: {type: kan, widths: [3]}}
  mlp: {model: {type: mlp, widths: [99]}}
repeats: 5
