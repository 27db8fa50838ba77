# The same collapse at a finer setting.
extends: pikan_collapse.yaml
name: pikan_fine
chunks: {count: 32}
model: {grid: {hidden: 140}}
collocation: {points: 520, times: 10}
