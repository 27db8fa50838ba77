# The paper counts the particles in each voxel, which at z = 100 shows mostly their lattice.
extends: laptop.yaml
name: paper_voxel_counts
description: How much does velocity gain over the paper's density channel?

arms:
  density: null
  density+velocity: null
  counts: {image.channels: [voxel_counts]}
  counts+velocity: {image.channels: [voxel_counts, voxel_velocity]}
  density alone: {image.channels: [density]}
figures: []
