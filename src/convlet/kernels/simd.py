"""Vector registers for kernels: a value that holds several numbers, with ordinary arithmetic.

LLVM vectorises a simple loop by itself, but it will not keep several running sums in registers, and it finishes a short
row one number at a time. Each lane is computed alone, so only `horizontal_sums` depends on the width.
"""

import operator
from collections.abc import Iterable
from functools import partial
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils, codegen
from numba.extending import intrinsic, models, overload, register_model

_FEATURES = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
# One register, and as many as can be held four times over.
NARROW, WIDE = (16, 64) if "+avx512f" in _FEATURES else (8, 16)
HALF = WIDE // 2
_MASKS_BYTES = "+avx512bw" in _FEATURES
BYTE_STEP = 8 if _MASKS_BYTES else WIDE  # Loading int8 rows is quick if their length is a multiple of this.
HAS_AVX2 = "+avx2" in _FEATURES
INT32 = ir.IntType(32)


class SimdVector(types.Type):
    """They are float32, or whole numbers of so many `bits`."""

    def __init__(self, width: int, bits: int = 0) -> None:
        self.width, self.bits = width, bits
        super().__init__(f"SimdVector({width}, {bits})")


@register_model(SimdVector)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: SimdVector) -> None:
        super().__init__(
            manager, kind, ir.VectorType(ir.IntType(kind.bits) if kind.bits else ir.FloatType(), kind.width)
        )


def call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    shape = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, shape, name), arguments)


def repeated(builder: Any, value: Any, width: int) -> Any:
    blank = ir.VectorType(value.type, width)(ir.Undefined)
    return builder.shuffle_vector(
        builder.insert_element(blank, value, INT32(0)), blank, ir.VectorType(INT32, width)(None)
    )


def place_of(context: Any, builder: Any, signature: Any, arguments: Any, width: int) -> tuple[Any, Any, Any]:
    """The address of `array[index]`, its alignment, and which lanes from there are inside the last axis."""
    kind, index_kinds = signature.args[:2]
    array = context.make_array(kind)(context, builder, arguments[0])
    parts = zip(cgutils.unpack_tuple(builder, arguments[1]), index_kinds, strict=True)
    index = [context.cast(builder, part, part_kind, types.intp) for part, part_kind in parts]
    address = cgutils.get_item_pointer(context, builder, kind, array, index, boundscheck=context.enable_boundscheck)
    left = builder.trunc(builder.sub(builder.extract_value(array.shape, kind.ndim - 1), index[-1]), INT32)
    if _MASKS_BYTES:  # Bits can stay in a mask register all through a loop, where a comparison is made again and again.
        bits = ir.IntType(width)
        some = builder.not_(builder.shl(bits(-1), (builder.zext if width > 32 else builder.trunc)(left, bits)))
        mask = builder.select(builder.icmp_signed(">=", left, INT32(width)), bits(-1), some)
        return address, INT32(4), builder.bitcast(mask, ir.VectorType(ir.IntType(1), width))
    numbers = ir.VectorType(INT32, width)(list(range(width)))
    return address, INT32(4), builder.icmp_signed("<", numbers, repeated(builder, left, width))


def _float_address(builder: Any, address: Any) -> Any:
    return builder.bitcast(address, ir.FloatType().as_pointer())


def _bytes_at(builder: Any, address: Any, inside: Any, floats: Any) -> Any:
    """A masked load of bytes is slow, and before AVX-512 it takes them one by one."""
    kind = ir.VectorType(ir.IntType(8), width := inside.type.count)
    masked = partial(call, builder, f"llvm.masked.load.v{width}i8.p0", kind, address, INT32(1), inside, kind(None))
    found = cgutils.alloca_once(builder, floats)
    with builder.if_else(builder.extract_element(inside, INT32(width - 1))) as (all_inside, otherwise):
        with all_inside:
            builder.store(
                builder.sitofp(builder.load(builder.bitcast(address, kind.as_pointer()), align=1), floats), found
            )
        with otherwise:
            builder.store(builder.sitofp(masked(), floats), found)
    return builder.load(found)


@intrinsic(prefer_literal=True)
def load(typing: Any, array: Any, index: Any, width: Any) -> Any:
    """`width` float32, int8 or int32 numbers from `array[index]` on, as floats. Past the end of the last axis, which
    must be contiguous, they are zeros. Some lanes may stand for their own width."""
    if not isinstance(width, types.IntegerLiteral | SimdVector) or array.dtype not in (
        types.float32,
        types.int8,
        types.int32,
    ):
        return None
    kind = width if isinstance(width, SimdVector) else SimdVector(width.literal_value)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        zeros, place = context.get_value_type(kind)(None), place_of(context, builder, signature, arguments, kind.width)
        if array.dtype == types.int8:
            return _bytes_at(builder, place[0], place[2], zeros.type)
        found = call(
            builder,
            f"llvm.masked.load.v{kind.width}f32.p0",
            zeros.type,
            _float_address(builder, place[0]),
            *place[1:],
            zeros,
        )
        if array.dtype == types.int32:
            return builder.sitofp(builder.bitcast(found, ir.VectorType(INT32, kind.width)), zeros.type)
        return found

    return kind(array, index, width), generate


@intrinsic
def load_unmasked(typing: Any, row: Any) -> Any:
    """Return a contiguous row of exactly `WIDE` float32 values, more quickly than `load` does."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(row)(context, builder, arguments[0]).data
        return builder.load(builder.bitcast(data, context.get_value_type(SimdVector(WIDE)).as_pointer()), align=4)

    return SimdVector(WIDE)(row), generate


@intrinsic
def width_of(typing: Any, value: Any) -> Any:
    return types.int64(value), lambda context, *_: context.get_constant(types.int64, value.width)


def horizontal_reductions(builder: Any, values: Any, combine: Any) -> Any:
    """Each value's lanes combined, half with half, as the lanes of one. The number of values is a power of two."""
    vectors = cgutils.unpack_tuple(builder, values)
    size = vectors[0].type.count
    while size := size // 2:  # Two vectors become one for as long as there are two, so no lane is idle.
        pairs = list(zip(vectors[::2], vectors[1::2], strict=False)) or [(vectors[0], vectors[0])]
        lanes = range(vectors[0].type.count * min(2, len(vectors)))
        picks = [[lane for lane in lanes if lane // size % 2 == half] for half in range(2)]
        masks = [ir.VectorType(INT32, len(own))(own) for own in picks]
        vectors = [combine(*(builder.shuffle_vector(*pair, mask) for mask in masks)) for pair in pairs]
    return vectors[0]


@intrinsic
def horizontal_sums(typing: Any, values: Any) -> Any:
    return SimdVector(len(values))(values), lambda context, builder, _, own: horizontal_reductions(
        builder, own[0], builder.fadd
    )


def subvector(builder: Any, vector: Any, indices: Iterable[int]) -> Any:
    """Emit `vector[indices]`."""
    mask = list(indices)
    return builder.shuffle_vector(vector, vector, ir.VectorType(INT32, len(mask))(mask))


@intrinsic
def quarter_sums(typing: Any, vector: Any) -> Any:
    """Return a SIMD vector of four elements: the sum of each quarter of `vector`."""
    size = vector.width // 4

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        quarters = [subvector(builder, arguments[0], range(at, at + size)) for at in range(0, vector.width, size)]
        return horizontal_reductions(builder, cgutils.pack_array(builder, quarters), builder.fadd)

    return SimdVector(4)(vector), generate


@intrinsic
def repeat_four_times(typing: Any, vector: Any) -> Any:
    """Return four copies of `vector`, end to end."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return subvector(builder, arguments[0], [*range(vector.width)] * 4)

    return SimdVector(4 * vector.width)(vector), generate


@intrinsic
def first_of(typing: Any, value: Any) -> Any:
    return types.float32(value), lambda context, builder, _, own: builder.extract_element(own[0], INT32(0))


@intrinsic
def store(typing: Any, array: Any, index: Any, value: Any) -> Any:
    """Write to `array[index]` on, up to the end of the last axis."""
    if array.dtype != types.float32:
        return None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        place = place_of(context, builder, signature, arguments, value.width)
        call(builder, f"llvm.masked.store.v{value.width}f32.p0", ir.VoidType(), arguments[2], *place)

    return types.void(array, index, value), generate


@intrinsic(prefer_literal=True)
def zeros(typing: Any, width: Any) -> Any:
    kind = SimdVector(width.literal_value)
    return kind(width), lambda context, *_: context.get_value_type(kind)(None)


def elementwise(kinds: tuple[Any, ...], build: Any) -> Any:
    """The signature and code of `build(builder, *vectors)`. A plain number stands for itself in every lane."""
    result = next(kind for kind in kinds if isinstance(kind, SimdVector))

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vectors = [
            value
            if kind == result
            else repeated(builder, context.cast(builder, value, kind, types.float32), result.width)
            for value, kind in zip(arguments, signature.args, strict=True)
        ]
        return build(builder, *vectors)

    return result(*kinds), generate


@intrinsic
def multiply_add(typing: Any, first: Any, second: Any, addend: Any) -> Any:
    def build(builder: Any, *vectors: Any) -> Any:
        return call(builder, f"llvm.fmuladd.v{vectors[0].type.count}f32", vectors[0].type, *vectors)

    return elementwise((first, second, addend), build)


@intrinsic
def if_greater(typing: Any, first: Any, second: Any, then: Any, otherwise: Any) -> Any:
    """`then if first > second else otherwise`."""

    def build(builder: Any, first: Any, second: Any, then: Any, otherwise: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", first, second), then, otherwise)

    return elementwise((first, second, then, otherwise), build)


def _define(symbol: Any, instruction: Any) -> None:
    @intrinsic
    def apply(typing: Any, first: Any, second: Any) -> Any:
        return elementwise((first, second), instruction)

    @overload(symbol, jit_options={"_nrt": False, "forceinline": True})
    def choose(first: Any, second: Any) -> Any:
        def implementation(first: Any, second: Any) -> Any:
            return apply(first, second)

        return implementation if isinstance(first, SimdVector) or isinstance(second, SimdVector) else None


def _add(builder: Any, first: Any, second: Any) -> Any:
    return (builder.add if isinstance(first.type.element, ir.IntType) else builder.fadd)(first, second)


_define(operator.add, _add)
_define(operator.sub, ir.IRBuilder.fsub)
_define(operator.mul, ir.IRBuilder.fmul)
_define(operator.truediv, ir.IRBuilder.fdiv)
