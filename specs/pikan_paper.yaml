# The authors' network, optimiser and constraints, through the two shell crossings of their first chunk.
# They take 110,000 steps for that one chunk. Shorter chunks and a falling learning rate need far fewer.
kind: pikan
name: pikan_paper
description: The [8, 12, 8, 1] KAN of Cerardi, Tolley and Mishra, trained with Adam under soft constraints.

time: {start: 0.9, end: 3}
chunks: {count: 8}
model: {type: kan, widths: [8, 12, 8], base: silu, grid: {q: 16, tau: 16, hidden: 19}}
collocation: {points: 96, times: 8}
constraints: soft
optimiser: {type: adam, steps: 600, learning_rate: 5e-3}
