# One wave along each axis. The stronger makes a pancake, and the weaker then squeezes that into a halo.
kind: pikan
name: pikan_2d
description: A physics-informed KAN solves two-dimensional collapse from the equation of motion alone.

initial:
  modes:
    - {k: [1, 0], amplitude: 1}
    - {k: [0, 1], amplitude: 0.6667}
time: {end: 2}
output: {times: [1, 1.5, 2]}
compare: {metric: zeta_rms_error}
