# The same collapse at a finer setting.
extends: pikan_collapse.yaml
name: pikan_fine
chunks: {count: 24}
model: {grid: {hidden: 120}}
collocation: {points: 512}
optimiser: {steps: 12}
