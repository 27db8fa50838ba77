# The network sees the N-body state at tau = 3 and nothing earlier.
kind: pikan
name: pikan_backward
description: Can the initial conditions be recovered, back through two shell crossings?

time: {start: 3, end: 0.9}
output: {times: [0.9, 2, 3]}
arms:
  acceleration: {backward.given: acceleration}
  density: {backward.given: density}
repeats: 3
