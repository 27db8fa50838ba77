# The same collapse at a finer setting.
extends: pikan_collapse.yaml
name: pikan_fine
chunks: {count: 24}
model: {widths: [4], grid: {hidden: 140}}
collocation: {points: 560}
optimiser: {steps: 12}
