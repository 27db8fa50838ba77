"""Eight float64 numbers as one value in compiled code.

Numba does not vectorise loops this short. LLVM turns these operations into the widest instructions that the CPU has.
They check no bounds, and take only contiguous float64 arrays, by their flat index.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

LANES = 8
VECTOR = ir.VectorType(ir.DoubleType(), LANES)
FUSED = ["contract"]  # a product and a sum may be one instruction


class Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


@register_model(Lanes)
class LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        super().__init__(manager, kind, VECTOR)


def _pointer(context: Any, builder: Any, kind: Any, array: Any, at: Any) -> Any:
    start = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(start, [at]), VECTOR.as_pointer())


def _load(_typing: Any, array: Any, at: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return builder.load(_pointer(context, builder, array, *values), align=8)

    return Lanes()(array, types.intp), generate


def _store(_typing: Any, array: Any, at: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> None:
        builder.store(values[2], _pointer(context, builder, array, *values[:2]), align=8)

    return types.void(array, types.intp, lanes), generate


def _multiply(_typing: Any, factor: Any, lanes: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        first = builder.insert_element(VECTOR(None), values[0], ir.IntType(32)(0))
        everywhere = builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))
        return builder.fmul(everywhere, values[1], flags=FUSED)

    return lanes(types.float64, lanes), generate


def _add(_typing: Any, lanes: Any, others: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return builder.fadd(*values, flags=FUSED)

    return lanes(lanes, others), generate


load: Any = intrinsic(_load)  # load(array, at)
store: Any = intrinsic(_store)  # store(array, at, lanes)
multiply: Any = intrinsic(_multiply)  # multiply(number, lanes)
add: Any = intrinsic(_add)  # add(lanes, lanes)
