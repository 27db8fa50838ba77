"""Short vectors of floats for Numba kernels, where its own vectoriser finds no loop to work on.

Lanes add, subtract and multiply, with each other or with a number on the right. LLVM maps them to whatever vector
instructions the CPU has. An index counts the elements of a contiguous array of any shape, and is not checked.
"""

import math
import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

INDEX = ir.IntType(32)
MAY_FUSE = ("contract",)  # a product and a sum, in one instruction
ELEMENTS = {types.float32: ir.FloatType(), types.float64: ir.DoubleType()}
CACHE_LINE = 64  # bytes


def aligned_zeros(shape: tuple[int, ...], dtype: type[np.floating]) -> np.ndarray:
    """An array that starts on a cache line. Lanes are slower where they straddle two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    spare = np.zeros(size + CACHE_LINE, np.uint8)
    start = -spare.ctypes.data % CACHE_LINE
    return spare[start : start + size].view(dtype).reshape(shape)


class Lanes(types.Type):
    def __init__(self, dtype: Any, width: int) -> None:
        super().__init__(f"Lanes({dtype}, {width})")
        self.dtype = dtype
        self.width = width
        self.vector = ir.VectorType(ELEMENTS[dtype], width)


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, lanes.vector)


def _inlined(typing: Any) -> Any:
    """A kernel calls the function without its first argument."""
    return intrinsic(prefer_literal=True)(typing)


def _address(context: Any, builder: Any, array_type: Any, array: Any, index: Any, pointee: Any) -> Any:
    if array_type.layout != "C":
        raise TypeError(f"lanes need a contiguous array, not {array_type}")
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), pointee.as_pointer())


def _shuffle(builder: Any, first: Any, second: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(INDEX, len(order)), order))


@_inlined
def zeros(_: Any, width: Any) -> Any:
    """Of float32. A width is always a constant."""
    if not isinstance(width, types.IntegerLiteral):
        return None
    lanes = Lanes(types.float32, width.literal_value)
    return lanes(width), lambda *_: ir.Constant(lanes.vector, None)


@_inlined
def load(_: Any, array: Any, index: Any, width: Any) -> Any:
    """`width` elements from `index` on."""
    if not isinstance(width, types.IntegerLiteral):
        return None
    lanes = Lanes(array.dtype, width.literal_value)

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, array, values[0], values[1], lanes.vector), align=4)

    return lanes(array, types.intp, width), generate


@_inlined
def load_spaced(_: Any, array: Any, index: Any, stride: Any, width: Any) -> Any:
    """`width` elements that are `stride` apart."""
    if not isinstance(width, types.IntegerLiteral):
        return None
    lanes = Lanes(array.dtype, width.literal_value)

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        address = _address(context, builder, array, values[0], values[1], lanes.vector.element)
        vector = ir.Constant(lanes.vector, None)
        for place in range(lanes.width):
            vector = builder.insert_element(vector, builder.load(address), INDEX(place))
            address = builder.gep(address, [values[2]])
        return vector

    return lanes(array, types.intp, types.intp, width), generate


@_inlined
def store(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    if array.dtype != lanes.dtype:
        return None

    def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, array, values[0], values[1], lanes.vector), align=4)

    return types.void(array, types.intp, lanes), generate


@_inlined
def lane(_: Any, lanes: Any, place: Any) -> Any:
    """One of the numbers."""
    return lanes.dtype(lanes, types.int32), lambda _, builder, __, values: builder.extract_element(*values)


@_inlined
def part(_: Any, lanes: Any, first: Any, width: Any) -> Any:
    """`width` of the numbers, from the constant `first` on."""
    if not isinstance(first, types.IntegerLiteral) or not isinstance(width, types.IntegerLiteral):
        return None
    places = list(range(first.literal_value, first.literal_value + width.literal_value))

    def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return _shuffle(builder, values[0], values[0], places)

    return Lanes(lanes.dtype, len(places))(lanes, first, width), generate


@_inlined
def times_i(_: Any, lanes: Any) -> Any:
    """Multiplies by i the complex numbers whose real parts are the first half, and imaginary parts the second."""
    half = lanes.width // 2

    def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return _shuffle(builder, builder.fneg(values[0]), values[0], list(range(half, 3 * half)))

    return lanes(lanes), generate


def _define(operation: Any, instruction: str) -> None:
    @type_callable(operation)
    def result_type(_: Any) -> Any:
        return lambda left, right: left if isinstance(left, Lanes) else None

    @lower_builtin(operation, Lanes, Lanes)
    @lower_builtin(operation, Lanes, types.Number)
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        left, right = values
        lanes, right_type = signature.args
        if right_type != lanes:
            number = context.cast(builder, right, right_type, lanes.dtype)
            first = builder.insert_element(ir.Constant(lanes.vector, None), number, INDEX(0))
            right = _shuffle(builder, first, first, [0] * lanes.width)
        return getattr(builder, instruction)(left, right, flags=MAY_FUSE)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
