# Fig. 7. Both images are 10 Mpc/h wide.
extends: laptop.yaml
name: paper_resolution
description: Do finer voxels help?

arms:
  density: null
  density+velocity: null
  75³ voxels: {image: {size: 15, resolution: 0.667}}
  95³ voxels: {image: {size: 19, resolution: 0.526}}
figures: [ratio]
