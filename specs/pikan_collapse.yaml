# One wave of cold dark matter collapses through six shell crossings. After Cerardi, Tolley and Mishra (2025).
kind: pikan
name: pikan_collapse
description: A physics-informed KAN solves one-dimensional collapse from the equation of motion alone.

initial: {modes: [{k: 1, amplitude: 1.0}]}
time: {start: 0.9, end: 10}
model: {type: kan, widths: [3]}
output: {times: [3, 5, 10]}
