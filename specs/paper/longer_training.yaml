# Four times the steps of the main job.
extends: laptop.yaml
name: paper_longer_training
description: Does the verdict hold with longer training?

training: {steps: 1600}
figures: []
