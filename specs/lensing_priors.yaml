kind: lensing
name: lensing_priors
description: How much do the winner's priors matter, and does fitting them to training skies help?

skies: {source: simulated, count: 120}
method: {type: salimans}

arms:
  published: {priors: {main_mass: {log_uniform: [40, 180]}, sub_mass: {fixed: 20}}}
  vague: {priors: {main_mass: {log_uniform: [1, 1000]}, sub_mass: {log_uniform: [1, 1000]}}}
  no cores: {priors: {main_core: {fixed: 1}, sub_core: {fixed: 1}}}
  fitted:
    fit:
      priors: [main_mass, sub_mass, main_core, sub_core, noise]
      skies: {source: simulated, count: 150}
repeats: 3
