# Figs. 1, 2, 11 and 12 of arXiv:2112.14743.
extends: laptop.yaml
name: paper_amplitudes
description: Does velocity help more as the initial amplitude grows?

grid: {cosmology.A_s: [2e-9, 1e-8, 2e-8, 8e-8]}
figures: [ncp, variance, speeds]
