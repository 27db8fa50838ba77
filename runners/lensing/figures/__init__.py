"""The figures of `lensing`. Each shows an arm's first repeat."""
