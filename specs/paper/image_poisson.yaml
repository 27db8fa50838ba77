# The last arm solves its velocity from the image alone, so it has no reach beyond it.
extends: laptop.yaml
name: paper_image_poisson
description: Does a velocity that holds nothing from outside the image help?

model: {type: image_cnn, scored_particles: 6000}
training: {steps: 400}
arms:
  density+image poisson: {image.channels: [density, image_poisson_velocity]}
figures: []
