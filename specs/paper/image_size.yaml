# Fig. 6.
extends: laptop.yaml
name: paper_image_size
description: Does the size of the image matter?

arms:
  density: null
  density+velocity: null
  10 Mpc/h: {image.size: 15}
  6 Mpc/h: {image.size: 9}
  21 Mpc/h: {image.size: 31}
figures: [ratio]
