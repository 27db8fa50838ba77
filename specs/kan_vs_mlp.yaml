# The KAN has 416 parameters a chunk and the MLP 417. Both get the same chunks, points and steps.
extends: pikan_collapse.yaml
name: kan_vs_mlp
description: Does a KAN solve the collapse better than an MLP of the same size, in the same number of steps?

arms:
  kan: {model: {type: kan, widths: [4]}}
  mlp: {model: {type: mlp, widths: [104]}}
repeats: 5
