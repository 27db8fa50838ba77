"""The Hartley transform H_k = Σ f_j (cos + sin)(2π j k / n), down the columns of a matrix.

It is real, and its own inverse but for a factor n. Taken along each axis in turn, it makes a product of any convolution
whose kernel is even along each axis, as gravity's is. So a mesh is solved in place, with no complex copy.
Working on many columns at once, in the CPU's widest vectors, it is some three times as fast as scipy's FFT.
"""

from typing import Any, NamedTuple

import numpy as np

from ...numerics.kernels import inner_kernel, kernel
from ...numerics.lanes import load, load_spaced, store, times_i, zeros

COLUMNS = 32  # that are transformed at once, as the real and imaginary parts of half as many complex ones


class Plan(NamedTuple):
    radices: np.ndarray  # their product is n
    cosines: np.ndarray  # (n,) with `sines`, the roots of unity exp(−2πi j / n)
    sines: np.ndarray

    @classmethod
    def of(cls, length: int) -> "Plan":
        radices, left = [], length
        for radix in (4, *range(2, length + 1)):
            while left % radix == 0:
                radices.append(radix)
                left //= radix
        angles = -2 * np.pi * np.arange(length) / length
        return cls(np.array(radices, np.int64), np.cos(angles).astype(np.float32), np.sin(angles).astype(np.float32))


@kernel
def transform_columns(
    plan: Plan,
    source: np.ndarray,
    source_row: int,
    source_column: int,
    target: np.ndarray,
    target_row: int,
    work: np.ndarray,
) -> None:
    """Transforms the n columns of an n × n matrix, and those after them up to a multiple of COLUMNS.

    Element (j, c) of the source is at j × `source_row` + c × `source_column`, and that of the target at
    j × `target_row` + c. `work` holds 2 n COLUMNS numbers. This is Stockham's FFT, whose passes need no reordering.
    """
    length = len(plan.cosines)
    for column in range(0, length, COLUMNS):
        old, new = np.int64(0), length * COLUMNS
        if source_column == 1:
            for row in range(length):
                store(work, row * COLUMNS, load(source, row * source_row + column, COLUMNS))
        else:
            for row in range(length):
                at = row * source_row + column * source_column
                store(work, row * COLUMNS, load_spaced(source, at, source_column, COLUMNS))

        done = np.int64(1)  # the product of the radices so far
        for radix in plan.radices:
            _run_pass(plan, work, old, new, radix, done)
            old, new = new, old
            done *= radix

        # Modes k and −k together tell the real part's transform from the imaginary part's.
        for row in range(length):
            mode = load(work, old + row * COLUMNS, COLUMNS)
            mirror = load(work, old + (length - row if row else 0) * COLUMNS, COLUMNS)
            store(target, row * target_row + column, (mode + mirror + times_i(mode - mirror)) * 0.5)


@inner_kernel
def _run_pass(plan: Plan, work: np.ndarray, old: int, new: int, radix: int, done: int) -> None:
    """Short transforms of `radix` rows each, from `old` in `work` to `new`, with their twiddle factors."""
    _, cosines, sines = plan
    length = len(cosines)
    part = length // radix
    apart, run = part * COLUMNS, done * COLUMNS

    def turned(value: Any, root: int) -> Any:
        return value * cosines[np.uint64(root)] + times_i(value) * sines[np.uint64(root)]

    for first in range(0, part, done):
        for at in range(0, run, COLUMNS):
            read, write = old + first * COLUMNS + at, new + first * radix * COLUMNS + at
            a, b = load(work, read, COLUMNS), load(work, read + apart, COLUMNS)
            if radix == 4:
                c, d = load(work, read + 2 * apart, COLUMNS), load(work, read + 3 * apart, COLUMNS)
                store(work, write, (a + c) + (b + d))
                store(work, write + run, turned((a - c) - times_i(b - d), first))
                store(work, write + 2 * run, turned((a + c) - (b + d), 2 * first))
                store(work, write + 3 * run, turned((a - c) + times_i(b - d), 3 * first))
            elif radix == 3:
                c = load(work, read + 2 * apart, COLUMNS)
                even, odd = a - (b + c) * 0.5, times_i(b - c) * sines[part]
                store(work, write, a + (b + c))
                store(work, write + run, turned(even + odd, first))
                store(work, write + 2 * run, turned(even - odd, 2 * first))
            elif radix == 2:
                store(work, write, a + b)
                store(work, write + run, turned(a - b, first))
            else:
                # A larger prime. Opposite terms share a cosine and a sine, and so do opposite outputs.
                for output in range(radix // 2 + 1):
                    even, odd, root = a, zeros(COLUMNS), 0
                    for term in range(1, radix // 2 + 1):
                        root += output * part
                        root -= length if root >= length else 0
                        c = load(work, read + term * apart, COLUMNS)
                        d = load(work, read + (radix - term) * apart, COLUMNS)
                        even, odd = even + (c + d) * cosines[np.uint64(root)], odd + (c - d) * sines[np.uint64(root)]
                    store(work, write + output * run, turned(even + times_i(odd), output * first))
                    if output:
                        opposite = radix - output
                        store(work, write + opposite * run, turned(even - times_i(odd), opposite * first))
