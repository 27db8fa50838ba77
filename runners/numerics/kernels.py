"""Numba, set up to compile quickly, since every new home pays for that."""

from functools import partial
from typing import Any

import numba

# Without Python's check for division by zero, and without the C entry point, which nothing uses.
_compiled: Any = partial(numba.njit, error_model="numpy", no_cfunc_wrapper=True)

# Python calls a kernel, which releases the GIL. Give it its arrays: allocating in it adds much to compile.
kernel: Any = _compiled(cache=True, nogil=True)
# Only kernels call an inner one, and it is cached as a part of them.
inner_kernel: Any = _compiled(no_cpython_wrapper=True)
# The same two, free to reorder sums, which lets their loops be vectorised.
fastmath_kernel: Any = _compiled(cache=True, nogil=True, fastmath=True)
fastmath_inner_kernel: Any = _compiled(no_cpython_wrapper=True, fastmath=True)
