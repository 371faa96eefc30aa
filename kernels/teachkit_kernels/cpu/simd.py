"""A short vector type for Numba, so that a loop can keep its sums in SIMD registers.

Numba vectorises loops over memory by itself, but cannot hold a tile of a matrix product in registers.
`Vector` is an LLVM vector with `+`, `-`, `*` and `/`; a scalar operand is repeated across the lanes.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

SQUARE = 16  # the side of the tile that `transpose` takes


class Vector(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(Vector)
class VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.dtype).get_value_type(), vector.lanes))


def as_vector(context: Any, builder: Any, value: Any, given: Any, vector: Vector) -> Any:
    if given == vector:
        return value
    first = builder.insert_element(
        context.get_value_type(vector)(ir.Undefined),
        context.cast(builder, value, given, vector.dtype),
        ir.IntType(32)(0),
    )
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), vector.lanes)(None))


def address(context: Any, builder: Any, signature: Any, args: Any, vector: Vector) -> Any:
    """Where array[index] is, for a call whose first two arguments are `array` and `index`."""
    array = context.make_array(signature.args[0])(context, builder, args[0])
    index = cgutils.unpack_tuple(builder, args[1])
    pointer = cgutils.get_item_pointer(context, builder, signature.args[0], array, index)
    return builder.bitcast(pointer, context.get_value_type(vector).as_pointer())


@intrinsic(prefer_literal=True)
def zeros(typing: Any, like: Any, lanes: Any) -> Any:
    """A vector of zeros of the array's dtype."""
    vector = Vector(like.dtype, lanes.literal_value)
    return vector(like, lanes), lambda context, *_: context.get_value_type(vector)(None)


@intrinsic(prefer_literal=True)
def load(typing: Any, array: Any, index: Any, lanes: Any) -> Any:
    """The `lanes` values that start at array[index]. Bounds are not checked.

    NumPy has no bfloat16, so an array of int16 stands for it: those are the upper halves of float32 numbers.
    """
    stored = Vector(array.dtype, lanes.literal_value)
    vector = Vector(types.float32, stored.lanes) if array.dtype == types.int16 else stored

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values = builder.load(address(context, builder, signature, args, stored), align=array.dtype.bitwidth // 8)
        if vector == stored:
            return values
        words = ir.VectorType(ir.IntType(32), vector.lanes)
        return builder.bitcast(builder.shl(builder.zext(values, words), words(16)), context.get_value_type(vector))

    return vector(array, types.UniTuple(types.intp, array.ndim), lanes), emit


@intrinsic
def total(typing: Any, vector: Any) -> Any:
    """The sum of the lanes."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values, lanes = args[0], vector.lanes
        while lanes := lanes // 2:
            halves = (ir.VectorType(ir.IntType(32), lanes)(list(range(at, at + lanes))) for at in (0, lanes))
            values = builder.fadd(*[builder.shuffle_vector(values, values, half) for half in halves])
        return builder.extract_element(values, ir.IntType(32)(0))

    return vector.dtype(vector), emit


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Ask for the cache line of array[index], without waiting for it. Any index is safe."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer, word = address(context, builder, signature, args, Vector(array.dtype, 1)), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        call = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(call, [builder.bitcast(pointer, cgutils.voidptr_t), word(0), word(2), word(1)])  # read, L2, data

    return types.void(array, types.UniTuple(types.intp, array.ndim)), emit


@intrinsic
def store(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write the vector, starting at array[index]. Bounds are not checked."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], address(context, builder, signature, args, vector), align=4)

    return types.void(array, types.UniTuple(types.intp, array.ndim), vector), emit


@intrinsic
def transpose(typing: Any, source: Any, index: Any, target: Any, target_index: Any) -> Any:
    """Write the transpose of the SQUARE × SQUARE tile at source[index] at target[target_index]. Both are matrices."""
    vector = Vector(source.dtype, SQUARE)
    half = SQUARE // 2
    place = types.UniTuple(types.intp, 2)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        def rows_at(matrix: Any, corner: Any, kind: Any) -> list[Any]:
            top, left = cgutils.unpack_tuple(builder, corner)
            starts = [cgutils.pack_array(builder, [builder.add(top, top.type(r)), left]) for r in range(SQUARE)]
            return [address(context, builder, vector(kind, place), (matrix, start), vector) for start in starts]

        def interleave(upper: Any, lower: Any, start: int) -> Any:
            lanes = [start + lane // 2 + lane % 2 * SQUARE for lane in range(SQUARE)]
            return builder.shuffle_vector(upper, lower, ir.VectorType(ir.IntType(32), SQUARE)(lanes))

        rows = [builder.load(pointer, align=4) for pointer in rows_at(args[0], args[1], source)]
        for _ in range(half.bit_length()):  # log₂ SQUARE perfect shuffles make a transpose
            rows = [interleave(rows[r], rows[r + half], start) for r in range(half) for start in (0, half)]
        for row, pointer in zip(rows, rows_at(args[2], args[3], target), strict=True):
            builder.store(row, pointer, align=4)

    return types.void(source, place, target, place), emit


@intrinsic
def spill(typing: Any, vector: Any) -> Any:
    """A pointer to a copy of the lanes on the stack, for reading them one by one."""
    pointer = types.CPointer(vector.dtype)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(cgutils.alloca_once_value(builder, args[0]), context.get_value_type(pointer))

    return pointer(vector), emit


def define(instruction: str, *operators: Callable[[Any, Any], Any]) -> None:
    """Make Python's operators on vectors mean one LLVM instruction."""

    @intrinsic
    def lanewise(typing: Any, left: Any, right: Any) -> Any:
        vector = left if isinstance(left, Vector) else right

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            operands = [as_vector(context, builder, *pair, vector) for pair in zip(args, signature.args, strict=True)]
            return getattr(builder, instruction)(*operands, flags=["contract"])  # a * b + c becomes one instruction

        return vector(left, right), emit

    def choose(left: Any, right: Any) -> Any:
        def apply(left: Any, right: Any) -> Any:
            return lanewise(left, right)

        return apply if isinstance(left, Vector) or isinstance(right, Vector) else None

    for each in operators:
        overload(each)(choose)


define("fadd", operator.add, operator.iadd)
define("fsub", operator.sub)
define("fmul", operator.mul)
define("fdiv", operator.truediv)
