"""The cubic B-spline on evenly spaced knots."""

import numpy as np

# Rows are the powers of the place within an interval, and columns the four B-splines that are alive there.
_CUBIC = np.array([[1, 4, 1, 0], [-3, 0, 3, 0], [3, -6, 3, 0], [-1, 3, -3, 1]]) / 6
_DERIVATIVE = np.diag([1.0, 2.0, 3.0], 1)
BASES = np.stack([_CUBIC, _DERIVATIVE @ _CUBIC, _DERIVATIVE @ _DERIVATIVE @ _CUBIC])  # and their two derivatives
