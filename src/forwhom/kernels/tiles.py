"""The nodes that a tile of rows has reached, as one LLVM vector that stays in registers."""

from typing import Any

from llvmlite import ir
from numba import types

from forwhom.kernels.lanes import VectorType, address, broadcast, intrinsic

TILE = 256

_VECTOR = ir.VectorType(ir.IntType(16), TILE)
_nodes = VectorType(_VECTOR)


@intrinsic
def at_root(_: Any) -> Any:
    return _nodes(), lambda *_: _VECTOR(None)


@intrinsic
def step_down(
    _: Any, at: Any, tile: Any, column: Any, parent: Any, threshold: Any, left_child: Any
) -> Any:
    """Move the rows at `parent` to its children, by their codes in tile (columns, TILE)."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        at, table, row, *numbers = arguments
        place = address(context, builder, signature.args[1], table, row, _VECTOR)
        parent, threshold, left = (broadcast(builder, number, _VECTOR) for number in numbers)
        goes_right = builder.icmp_unsigned(">", builder.load(place, align=2), threshold)
        child = builder.select(goes_right, builder.add(left, _VECTOR([1] * TILE)), left)
        return builder.select(builder.icmp_unsigned("==", at, parent), child, at)

    return _nodes(_nodes, tile, types.uintp, *[types.uint16] * 3), generate


@intrinsic
def unload(_: Any, at: Any, nodes: Any) -> Any:
    """Write them to nodes (TILE), of uint16."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        place = address(context, builder, nodes, arguments[1], ir.IntType(32)(0), _VECTOR)
        builder.store(arguments[0], place, align=2)

    return types.void(_nodes, nodes), generate
