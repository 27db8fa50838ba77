# The KAN has 424 parameters a chunk and the MLP 425. Both get the same chunks, points and steps.
extends: pikan_collapse.yaml
name: kan_vs_mlp
description: Does a KAN solve the collapse better than an MLP of the same size, in the same number of steps?

arms:
  kan: {model: {type: kan, widths: [4]}}
  mlp: {model: {type: mlp, widths: [106]}}
repeats: 5
