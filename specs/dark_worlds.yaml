# The winners of Observing Dark Worlds (arXiv:1311.0704), on simulated skies of its design.
kind: lensing
name: dark_worlds
description: Which method finds dark matter halos best?

skies: {source: simulated, count: 120}
priors: {main_mass: {log_uniform: [40, 180]}, sub_mass: {fixed: 20}}
decision: distance

# The last two are the competition's baselines.
arms:
  salimans: {method.type: salimans}
  murray: {method.type: murray}
  pires: {method.type: pires}
  physical: {method.type: physical}
  gridded_signal: {method.type: gridded_signal}
  random: {method.type: random}
repeats: 3
