# What the specs of this folder share: the main job at the standard amplitude, without its control. Figs. 9 and 10.
extends: ../vel_vs_density.yaml
name: paper_laptop
description: Does velocity help at the standard amplitude?

grid: null
arms: {density+poisson: null}
figures: [violins]
