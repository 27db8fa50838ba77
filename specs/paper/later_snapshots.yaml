# The paper holds a later snapshot equivalent to a higher amplitude: z = 15 to A_s = 8e-8.
extends: laptop.yaml
name: paper_later_snapshots
description: Does velocity help more in a later snapshot?

image: {window: gaussian}   # a sharp cut would ring round the first halos
arms:
  density: {image.channels: [log_density]}
  density+velocity: {image.channels: [log_density, velocity]}
grid: {simulation.z_input: [15, 3, 1]}
figures: [ncp]
