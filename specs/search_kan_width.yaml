# dmreg study specs/search_kan_width.yaml
extends: pikan_collapse.yaml
name: search_kan_width
description: Which widths and how many chunks give the least residual for their number of parameters?

search:
  trials: 20
  objective: [residual, parameters]
  space:
    model.widths: {choices: [[1], [2], [3], [4], [2, 2]]}
    chunks.count: {low: 8, high: 32}
