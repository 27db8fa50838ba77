kind: pikan
name: pikan_merger
description: Two unequal halos form and merge, in the full periodic box.

initial:
  modes:
    - {k: 1, amplitude: 0.45}
    - {k: 2, amplitude: 0.7, phase: 2.6}
time: {end: 10}
output: {times: [2, 4, 10]}
