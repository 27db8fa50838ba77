# The paper's own network and loss, trained briefly.
extends: laptop.yaml
name: paper_paper_cnn
description: Does the verdict hold with the paper's network?

model: {type: paper_cnn, scored_particles: 2500}
loss: {type: mse}
training: {steps: 300}
grid: {cosmology.A_s: [2e-9, 8e-8]}
figures: []
