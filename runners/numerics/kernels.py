"""Numba, set up to compile quickly, since every new home pays for that."""

from typing import Any

import numba


def _compiled(**options: Any) -> Any:
    """Without Python's check for division by zero, and without the C entry point, which nothing uses."""
    options |= {"error_model": "numpy", "no_cfunc_wrapper": True}
    return numba.njit(**options)


# Python calls a kernel, which releases the GIL. Give it its arrays: allocating in it adds much to compile.
kernel = _compiled(cache=True, nogil=True)
# Only kernels call an inner one, and it is cached as a part of them.
inner_kernel = _compiled(no_cpython_wrapper=True)
# The same two, free to reorder sums, which lets their loops be vectorised.
fastmath_kernel = _compiled(cache=True, nogil=True, fastmath=True)
fastmath_inner_kernel = _compiled(no_cpython_wrapper=True, fastmath=True)
