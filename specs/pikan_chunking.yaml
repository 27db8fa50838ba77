# Each arm takes 200 steps in all.
extends: pikan_collapse.yaml
name: pikan_chunking
description: How should time be divided into chunks, for a fixed number of steps?

arms:
  20 geometric: {chunks.count: 20, optimiser.steps: 10}
  20 linear: {chunks: {count: 20, spacing: linear}, optimiser.steps: 10}
  10 geometric: {chunks.count: 10, optimiser.steps: 20}
  40 geometric: {chunks.count: 40, optimiser.steps: 5}
repeats: 3
