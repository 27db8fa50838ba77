# dmreg study specs/search_kan_width_2d.yaml
extends: pikan_2d.yaml
name: search_kan_width_2d
description: Which width gives the least residual for its number of parameters, in two dimensions?

collocation: {points: 256}
search:
  trials: 6
  objective: [residual, parameters]
  space:
    model.widths: {choices: [[4], [6], [8], [12], [16], [32]]}
