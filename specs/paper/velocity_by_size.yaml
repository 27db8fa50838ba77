# If the gain of velocity is reach, it must shrink as the image grows.
extends: laptop.yaml
name: paper_velocity_by_size
description: Does the verdict hold across image sizes?

grid: {image.size: [9, 15, 31]}
figures: [ratio]
