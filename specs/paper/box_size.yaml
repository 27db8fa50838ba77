# Fig. 3. It is about the boxes' own halos, so nothing is trained.
extends: laptop.yaml
name: paper_box_size
description: Over what masses do boxes of different sizes agree?

simulation: {force: p3m, train: [1], validation: [], test: [201, 202]}
sample: {max_log_mass: null, bin_width: 0.25}
image: {size: 3, resolution: 2, channels: [density]}
model: {type: press_schechter}
arms: null
grid: {simulation.box_size: [25, 50, 100, 300]}
repeats: 1
figures: [convergence]
