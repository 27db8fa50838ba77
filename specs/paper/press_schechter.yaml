# Two predictions that learn nothing, beside the default network.
extends: laptop.yaml
name: paper_press_schechter
description: Does a network beat extended Press–Schechter?

arms:
  density: null
  density+velocity: null
  spherical: {model: {type: press_schechter, barrier: spherical}}
  ellipsoidal: {model: {type: press_schechter, barrier: ellipsoidal}}
  field_cnn: {}
figures: []
