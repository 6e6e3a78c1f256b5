"""Vector registers of whole numbers. No result depends on the processor."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from convlet.kernels.simd import INT32, WIDE, SimdVector, call, elementwise, place_of, repeated

TRANSPOSE_SIZE = 8


def _part(builder: Any, vector: Any, start: int, width: int) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(INT32, width)(list(range(start, start + width))))


@intrinsic
def load_int8_as_int16(typing: Any, address: Any, like: Any) -> Any:
    """The int8 numbers at an address, as int16 in as many registers as `like` fills."""
    kind, source = SimdVector(2 * like.width, 16), ir.VectorType(ir.IntType(8), 2 * like.width)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        found = builder.load(builder.inttoptr(arguments[0], source.as_pointer()), align=1)
        return builder.sext(found, context.get_value_type(kind))

    return kind(address, like), generate


@intrinsic
def maximum(typing: Any, first: Any, second: Any) -> Any:
    """Of whole numbers."""

    def build(builder: Any, first: Any, second: Any) -> Any:
        return builder.select(builder.icmp_signed(">", first, second), first, second)

    return elementwise((first, second), build)


@intrinsic
def halves(typing: Any, value: Any) -> Any:
    """Whole numbers as two values of floats."""
    half = SimdVector(value.width // 2)
    kind = types.UniTuple(half, 2)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        parts = (_part(builder, arguments[0], start, half.width) for start in (0, half.width))
        return context.make_tuple(builder, kind, [builder.sitofp(own, context.get_value_type(half)) for own in parts])

    return kind(value), generate


@intrinsic
def int32_zeros(typing: Any) -> Any:
    """`WIDE` sums for `add_pair_products`."""
    return SimdVector(WIDE, 32)(), lambda context, *_: context.get_value_type(SimdVector(WIDE, 32))(None)


@intrinsic
def add_pair_products(typing: Any, sums: Any, address: Any, pair: Any) -> Any:
    """Each sum gains the product of its two int16 numbers at `address` with the two in the low bits of `pair`.

    Processors have one instruction for this, and LLVM knows it by this shape.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        total, shorts, wide = arguments[0], ir.VectorType(ir.IntType(16), 2 * WIDE), ir.VectorType(INT32, 2 * WIDE)
        pairs = builder.bitcast(repeated(builder, builder.trunc(arguments[2], INT32), WIDE), shorts)
        found = builder.load(builder.inttoptr(arguments[1], shorts.as_pointer()), align=2)
        products = builder.mul(builder.sext(found, wide), builder.sext(pairs, wide))
        even, odd = (ir.VectorType(INT32, WIDE)(list(range(start, 2 * WIDE, 2))) for start in range(2))
        return builder.add(
            total, builder.add(*(builder.shuffle_vector(products, products, own) for own in (even, odd)))
        )

    return sums(sums, address, types.int64), generate


@intrinsic
def transpose_block(typing: Any, source: Any, target: Any) -> Any:
    """Transpose the top left square of `TRANSPOSE_SIZE` from one int32 matrix to another. Rows must be contiguous."""
    row_type = ir.VectorType(INT32, TRANSPOSE_SIZE)
    half = TRANSPOSE_SIZE // 2

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def row_pointer(argument: int, row: int) -> Any:
            index = [context.get_constant(types.intp, position) for position in (row, 0)]
            array_type = signature.args[argument]
            array = context.make_array(array_type)(context, builder, arguments[argument])
            pointer = cgutils.get_item_pointer(
                context, builder, array_type, array, index, boundscheck=context.enable_boundscheck
            )
            return builder.bitcast(pointer, row_type.as_pointer())

        rows = [builder.load(row_pointer(0, row), align=4) for row in range(TRANSPOSE_SIZE)]
        interleavings = [
            row_type([at + side for at in range(start, start + half) for side in (0, TRANSPOSE_SIZE)])
            for start in (0, half)
        ]
        for _ in range(half.bit_length()):  # Each perfect shuffle moves one bit of the row index to the column index.
            rows = [
                builder.shuffle_vector(rows[row], rows[row + half], mask)
                for row in range(half)
                for mask in interleavings
            ]
        for row, vector in enumerate(rows):
            builder.store(vector, row_pointer(1, row), align=4)

    return types.void(source, target), generate


@intrinsic
def as_floats(typing: Any, value: Any) -> Any:
    kind = SimdVector(value.width)
    return kind(value), lambda context, builder, _, own: builder.sitofp(own[0], context.get_value_type(kind))


@intrinsic
def store_bytes(typing: Any, array: Any, index: Any, value: Any) -> Any:
    """Round floats to int8, from -127 to 127. They all have to fit in the last axis."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector, (address, _, _) = arguments[2], place_of(context, builder, signature, arguments, value.width)
        for test, bound in (">", -127), ("<", 127):
            bounds = vector.type([bound] * value.width)
            vector = builder.select(builder.fcmp_ordered(test, vector, bounds), vector, bounds)
        vector = call(builder, f"llvm.rint.v{value.width}f32", vector.type, vector)
        small = ir.VectorType(ir.IntType(8), value.width)
        vector = builder.trunc(builder.fptosi(vector, ir.VectorType(INT32, value.width)), small)
        builder.store(vector, builder.bitcast(address, small.as_pointer()), align=1)

    return types.void(array, index, value), generate
