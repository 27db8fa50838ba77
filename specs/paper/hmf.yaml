# Fig. 8. The bin width makes 40 bins of the scored range.
extends: laptop.yaml
name: paper_hmf
description: Is the halo mass function of a new box recovered?

sample: {bin_width: 0.065}
arms:
  density: null
  density+velocity: null
  mse: {loss.type: mse}
  mass_bins: {loss.type: mass_bins}
repeats: 1
figures: [deviation]
