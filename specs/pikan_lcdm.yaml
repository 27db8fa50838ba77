extends: pikan_collapse.yaml
name: pikan_lcdm
description: The single mode under a cosmological constant, up to today.

background: {omega_m: 0.3, today: 10}
