"""Eight float32 values that Numba handles as one, through LLVM's portable vector type.

They add, subtract, multiply and divide lane by lane. A table is a contiguous float32 array
(rows, WIDTH).
"""

import operator
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

WIDTH = 8
Lanes = Any  # what kernels annotate with: the type exists only in compiled code

intrinsic: Callable[[Any], Callable[..., Any]] = extending.intrinsic

_VECTOR = ir.VectorType(ir.FloatType(), WIDTH)
_HALF_VECTOR = ir.VectorType(ir.FloatType(), WIDTH // 2)
_INDEX = ir.IntType(32)


class VectorType(types.Type):  # type: ignore[misc]
    """A Numba type whose values are LLVM vectors."""

    def __init__(self, vector: Any) -> None:
        super().__init__(f"forwhom.{vector}")
        self.vector = vector


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, numba_type: VectorType) -> None:
        super().__init__(manager, numba_type, numba_type.vector)


_lanes = VectorType(_VECTOR)


def _emit(build: Callable[..., Any]) -> Callable[..., Any]:
    """Numba's code generator for a function of the builder and the LLVM arguments alone."""
    return lambda _context, builder, _signature, arguments: build(builder, *arguments)


def _shuffle(builder: Any, first: Any, second: Any, order: Iterable[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(_INDEX, WIDTH)(list(order)))


def address(context: Any, builder: Any, kind: Any, table: Any, row: Any, vector: Any) -> Any:
    """Of a row in a table whose rows are vectors."""
    start = context.make_array(kind)(context, builder, table).data
    return builder.gep(builder.bitcast(start, vector.as_pointer()), [row])


def broadcast(builder: Any, number: Any, vector: Any) -> Any:
    single = builder.insert_element(vector(None), number, _INDEX(0))
    return builder.shuffle_vector(single, single, ir.VectorType(_INDEX, vector.count)(None))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return address(context, builder, signature.args[0], arguments[0], arguments[1], _VECTOR)


@intrinsic
def load(_: Any, table: Any, row: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=4)

    return _lanes(table, types.uintp), generate


@intrinsic
def store(_: Any, table: Any, row: Any, values: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=4)

    return types.void(table, types.uintp, _lanes), generate


@intrinsic
def load_transposed(_: Any, table: Any, row: Any) -> Any:
    """The columns of the WIDTH rows from `row` on. Those left unused cost nothing."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        start = _address(context, builder, signature, arguments)
        start = builder.bitcast(start, _HALF_VECTOR.as_pointer())
        halves = [builder.load(builder.gep(start, [_INDEX(n)]), align=4) for n in range(2 * WIDTH)]
        columns = []
        for side in (halves[0::2], halves[1::2]):
            a, b, c, d = (_shuffle(builder, side[n], side[n + 4], range(WIDTH)) for n in range(4))
            for weave in ((0, 8, 1, 9, 4, 12, 5, 13), (2, 10, 3, 11, 6, 14, 7, 15)):
                upper, lower = _shuffle(builder, a, b, weave), _shuffle(builder, c, d, weave)
                columns.append(_shuffle(builder, upper, lower, (0, 1, 8, 9, 4, 5, 12, 13)))
                columns.append(_shuffle(builder, upper, lower, (2, 3, 10, 11, 6, 7, 14, 15)))
        return context.make_tuple(builder, signature.return_type, columns)

    return types.UniTuple(_lanes, WIDTH)(table, types.uintp), generate


@intrinsic
def pack(_: Any, values: Any) -> Any:
    """A tuple of numbers in the first lanes, and zeros in the rest."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        packed = _VECTOR(None)
        for position, kind in enumerate(values):
            value = builder.extract_value(arguments[0], position)
            value = context.cast(builder, value, kind, types.float32)
            packed = builder.insert_element(packed, value, _INDEX(position))
        return packed

    return _lanes(values), generate


@intrinsic
def splat(_: Any, value: Any) -> Any:
    """One number in every lane."""
    return _lanes(types.float32), _emit(partial(broadcast, vector=_VECTOR))


@intrinsic
def lane(_: Any, values: Any, position: Any) -> Any:
    return types.float32(_lanes, types.int32), _emit(ir.IRBuilder.extract_element)


@intrinsic
def multiply_add(_: Any, left: Any, right: Any, addend: Any) -> Any:
    """In one instruction, where the processor has it."""

    def build(builder: Any, *operands: Any) -> Any:
        signature = ir.FunctionType(_VECTOR, [_VECTOR] * 3)
        fused = cgutils.get_or_insert_function(builder.module, signature, "llvm.fmuladd.v8f32")
        return builder.call(fused, operands)

    return _lanes(_lanes, _lanes, _lanes), _emit(build)


def _select(builder: Any, left: Any, right: Any, if_less: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", left, right), if_less, otherwise)


@intrinsic
def where_less(_: Any, left: Any, right: Any, if_less: Any, otherwise: Any) -> Any:
    return _lanes(_lanes, _lanes, _lanes, _lanes), _emit(_select)


def _lane_by_lane(build: Callable[..., Any]) -> Any:
    return intrinsic(lambda _, left, right: (_lanes(_lanes, _lanes), _emit(build)))


def _across_lanes(build: Callable[..., Any]) -> Any:
    def fold(builder: Any, values: Any) -> Any:
        for distance in (4, 2, 1):
            partners = _shuffle(builder, values, values, (n ^ distance for n in range(WIDTH)))
            values = build(builder, values, partners)
        return builder.extract_element(values, _INDEX(0))

    return intrinsic(lambda _, values: (types.float32(_lanes), _emit(fold)))


def _lesser(builder: Any, left: Any, right: Any) -> Any:
    return _select(builder, left, right, left, right)


def _define(operation: Any, build: Callable[..., Any]) -> None:
    apply = _lane_by_lane(build)

    @overload(operation, jit_options={"forceinline": True})
    def _implement(left, right):  # type: ignore[no-untyped-def]
        return (lambda left, right: apply(left, right)) if left == right == _lanes else None


minimum = _lane_by_lane(_lesser)
least = _across_lanes(_lesser)
total = _across_lanes(ir.IRBuilder.fadd)

_define(operator.add, ir.IRBuilder.fadd)
_define(operator.sub, ir.IRBuilder.fsub)
_define(operator.mul, ir.IRBuilder.fmul)
_define(operator.truediv, ir.IRBuilder.fdiv)
