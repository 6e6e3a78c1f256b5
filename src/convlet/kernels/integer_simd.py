"""SIMD vectors of integers, in the manner of `simd`. No result depends on the processor."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from convlet.kernels.simd import HAS_AVX2, INT32, WIDE, SimdVector, broadcast, elementwise, shuffle

TRANSPOSE_SIZE = 8


@intrinsic
def maximum(typing: Any, first: Any, second: Any) -> Any:
    """Return the elementwise maximum of two integer vectors."""

    def emit(builder: Any, first: Any, second: Any) -> Any:
        return builder.select(builder.icmp_signed(">", first, second), first, second)

    return elementwise((first, second), emit)


@intrinsic
def as_floats(typing: Any, vector: Any) -> Any:
    """Return an integer vector as a float vector."""
    result = SimdVector(vector.width)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.sitofp(arguments[0], context.get_value_type(result))

    return result(vector), generate


def _as_bits(builder: Any, truths: Any) -> Any:
    return builder.zext(builder.bitcast(truths, ir.IntType(truths.type.count)), ir.IntType(64))


def _spread(builder: Any, scalar: Any, like: Any) -> Any:
    return broadcast(builder, builder.trunc(scalar, like.type.element), like.type.count)


@intrinsic
def where_equal(typing: Any, vector: Any, value: Any) -> Any:
    """Return a uint64 whose bit i says whether element i equals the low bits of `value`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = _spread(builder, arguments[1], arguments[0])
        return _as_bits(builder, builder.icmp_unsigned("==", arguments[0], values))

    return types.uint64(vector, types.uint64), generate


@intrinsic
def where_any_set(typing: Any, vector: Any, flags: Any) -> Any:
    """Return a uint64 whose bit i says whether element i has any of the bits of `flags`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        found = builder.and_(arguments[0], _spread(builder, arguments[1], arguments[0]))
        return _as_bits(builder, builder.icmp_unsigned("!=", found, found.type(None)))

    return types.uint64(vector, types.uint64), generate


@intrinsic
def trailing_zeros(typing: Any, bits: Any) -> Any:
    """Return the position of the lowest bit that is set, or 64."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], cgutils.false_bit)

    return types.int64(types.uint64), generate


@intrinsic
def bit_count(typing: Any, bits: Any) -> Any:
    return types.int64(types.uint64), lambda context, builder, _, arguments: builder.ctpop(arguments[0])


@intrinsic
def int32_zeros(typing: Any) -> Any:
    """Return `WIDE` zeros as int32, to start the sums of `add_pair_products`."""
    result = SimdVector(WIDE, 32)
    return result(), lambda context, *_: context.get_value_type(result)(None)


@intrinsic
def add_pair_products(typing: Any, sums: Any, address: Any, pair: Any) -> Any:
    """Return `sums + matrix @ pair`, for the int16 matrix of shape (WIDE, 2) at `address`.

    `pair` has two int16 in its low 32 bits. LLVM turns the first pattern below into pmaddwd, or vpdpwssd with VNNI, and
    the second into NEON's smlal.
    """
    int16_type = ir.VectorType(ir.IntType(16), 2 * WIDE)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        matrix = builder.load(builder.inttoptr(arguments[1], int16_type.as_pointer()), align=2)
        pairs = builder.bitcast(broadcast(builder, builder.trunc(arguments[2], INT32), WIDE), int16_type)
        halves = [range(start, 2 * WIDE, 2) for start in range(2)]

        def products(first: Any, second: Any) -> Any:
            wider = ir.VectorType(INT32, first.type.count)
            return builder.mul(builder.sext(first, wider), builder.sext(second, wider))

        if HAS_AVX2:
            both = products(matrix, pairs)
            return builder.add(arguments[0], builder.add(*(shuffle(builder, half, both) for half in halves)))
        even, odd = (products(shuffle(builder, half, matrix), shuffle(builder, half, pairs)) for half in halves)
        return builder.add(builder.add(arguments[0], even), odd)

    return sums(sums, address, types.int64), generate


@intrinsic
def transpose_block(typing: Any, source: Any, target: Any) -> Any:
    """Transpose the top left square of `TRANSPOSE_SIZE` from one int32 matrix to another. Rows must be contiguous."""
    size, half = TRANSPOSE_SIZE, TRANSPOSE_SIZE // 2
    interleaved = [index for column in range(size) for index in (column, size + column)]

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def row_pointer(matrix_type: Any, matrix: Any, row: int) -> Any:
            array = context.make_array(matrix_type)(context, builder, matrix)
            index = [context.get_constant(types.intp, position) for position in (row, 0)]
            pointer = cgutils.get_item_pointer(
                context, builder, matrix_type, array, index, boundscheck=context.enable_boundscheck
            )
            return builder.bitcast(pointer, ir.VectorType(INT32, size).as_pointer())

        rows = [builder.load(row_pointer(source, arguments[0], row), align=4) for row in range(size)]
        for _ in range(half.bit_length()):  # Each perfect shuffle moves one bit of the row index to the column index.
            rows = [
                shuffle(builder, indices, rows[row], rows[half + row])
                for row in range(half)
                for indices in (interleaved[:size], interleaved[size:])
            ]
        for row, vector in enumerate(rows):
            builder.store(vector, row_pointer(target, arguments[1], row), align=4)

    return types.void(source, target), generate
