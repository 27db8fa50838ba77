"""The `lensing` kind: dark matter halos are found from the shapes of the galaxies behind them."""
