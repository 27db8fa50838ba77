# pip install docs/examples/unet, then: dmreg run docs/examples/unet/unet.yaml
extends: ../../../specs/quickstart.yaml
name: unet
description: A network, a loss and a channel from another package, beside dmreg's own.

image: {channels: [density]}
arms:
  density+velocity: null
  density+poisson: null
  unet: {model.type: unet, loss.type: huber, image.channels: [density, tides]}
