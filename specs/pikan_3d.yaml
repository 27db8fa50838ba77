kind: pikan
name: pikan_3d
description: Three waves collapse into a pancake, a filament and then a halo.

initial:
  modes:
    - {k: [1, 0, 0], amplitude: 1}
    - {k: [0, 1, 0], amplitude: 0.75}
    - {k: [0, 0, 1], amplitude: 0.5}
time: {end: 1.5}
output: {times: [0.8, 1.1, 1.5]}
compare: {metric: zeta_rms_error}
