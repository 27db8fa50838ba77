# The paper leaves this to future work.
extends: laptop.yaml
name: paper_windows
description: Does the window function matter?

image: {channels: [density]}
arms:
  density: null
  density+velocity: null
  sharp_k: {image.window: sharp_k}
  cube: {image.window: cube}
  top_hat: {image.window: top_hat}
  gaussian: {image.window: gaussian}
figures: []
