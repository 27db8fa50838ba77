"""How particles become fields: their Fourier modes, and the passes over a box that is too large for memory."""
