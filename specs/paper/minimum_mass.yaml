# Fig. 5. Each arm is scored on its own range, so there is no verdict.
extends: laptop.yaml
name: paper_minimum_mass
description: Does the over-prediction follow the least mass that is learned from?

loss: {type: mse}
arms:
  density: null
  density+velocity: null
  all resolved: {}
  above 11.8: {sample.min_log_mass: 11.8}
  above 12.2: {sample.min_log_mass: 12.2}
repeats: 1
figures: [ratio]
