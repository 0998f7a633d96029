"""Eight float32 values that Numba handles as one, through LLVM's portable vector type."""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model

WIDTH = 8
Lanes = Any  # what kernels annotate with: the type exists only in compiled code

_VECTOR = ir.VectorType(ir.FloatType(), WIDTH)


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__("forwhom.Lanes")


_lanes = _LanesType()


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    table = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.gep(builder.bitcast(table.data, _VECTOR.as_pointer()), [arguments[1]])


@intrinsic
def load(_: Any, table: Any, row: Any) -> Any:
    """Row `row` of a contiguous float32 table (rows, WIDTH)."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=4)

    return _lanes(table, types.uintp), generate


@intrinsic
def store(_: Any, table: Any, row: Any, values: Any) -> Any:
    """Overwrite row `row` of a contiguous float32 table (rows, WIDTH)."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=4)

    return types.void(table, types.uintp, _lanes), generate


@intrinsic
def pack(_: Any, values: Any) -> Any:
    """A tuple of numbers in the first lanes, and zeros in the rest."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        packed = ir.Constant(_VECTOR, None)
        for position, kind in enumerate(values):
            value = builder.extract_value(arguments[0], position)
            value = context.cast(builder, value, kind, types.float32)
            packed = builder.insert_element(packed, value, ir.IntType(32)(position))
        return packed

    return _lanes(values), generate


@intrinsic
def lane(_: Any, values: Any, position: Any) -> Any:
    def generate(_context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.extract_element(*arguments)

    return types.float32(_lanes, types.int32), generate


@intrinsic
def any_below(_: Any, values: Any, floors: Any) -> Any:
    def generate(_context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered("<", *arguments), ir.IntType(WIDTH))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(_lanes, _lanes), generate


@intrinsic
def total(_: Any, values: Any) -> Any:
    """The sum of the lanes, added pairwise in a fixed order."""

    def generate(_context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        summed = arguments[0]
        for distance in (4, 2, 1):
            order = [position ^ distance for position in range(WIDTH)]
            partners = ir.Constant(ir.VectorType(ir.IntType(32), WIDTH), order)
            summed = builder.fadd(summed, builder.shuffle_vector(summed, summed, partners))
        return builder.extract_element(summed, ir.IntType(32)(0))

    return types.float32(_lanes), generate


def _define(operation: Any, instruction: str) -> None:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        def generate(_context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            return getattr(builder, instruction)(*arguments)

        return _lanes(_lanes, _lanes), generate

    @overload(operation, jit_options={"forceinline": True})
    def _implement(left, right):  # type: ignore[no-untyped-def]
        if left == right == _lanes:
            return lambda left, right: apply(left, right)
        return None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
