# The authors' network, chunks and optimiser. It takes hours; `--set time.end=3` runs the first chunk alone.
kind: pikan
name: pikan_paper
description: The [8, 12, 8, 1] KAN of Cerardi, Tolley and Mishra, trained with Adam under soft constraints.

time: {start: 0.9, end: 25}
chunks: {edges: [3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23]}
model: {type: kan, widths: [8, 12, 8], base: silu, grid: {q: 16, tau: 16, hidden: 19}}
collocation: {points: 49, times: 24}
constraints: soft
optimiser: {type: adam, steps: 110000, learning_rate: 1e-3, decay: false}
