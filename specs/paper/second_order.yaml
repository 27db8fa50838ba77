# At the highest amplitude, where Zel'dovich's approximation is at its worst.
extends: laptop.yaml
name: paper_second_order
description: Does the verdict hold with 2LPT initial conditions?

cosmology: {A_s: 8e-8}
simulation: {lpt_order: 2}
figures: [ncp]
