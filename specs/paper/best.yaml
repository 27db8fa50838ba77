# The best predictor that was found for ten minutes of training, beside one that learns nothing.
extends: laptop.yaml
name: paper_best
description: How well can the halo mass be predicted in ten minutes of training?

arms:
  density: null
  density+velocity: null
  press_schechter: {model: {type: press_schechter, barrier: ellipsoidal}}
  best:
    simulation.train: [1, 2, 3, 4, 5, 6, 7, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28]
    image.size: 31
    model: {type: multiscale_cnn, symmetries: 4}
    training.steps: 5000
repeats: 1
figures: [deviation, violins]
