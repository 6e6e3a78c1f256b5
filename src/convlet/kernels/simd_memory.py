"""Loading and storing SIMD vectors, at `array[index]` for a tuple `index`. The last axis must be contiguous.

`load` and `store` stop at the end of the row. AVX-512 has masks for that. AVX2's masked stores are slow on AMD, it has
no masks for bytes, and NEON has none at all. So there a vector that fits takes plain instructions behind one branch,
and the end of a row is copied through the stack. The `unmasked` forms are for rows that are known to be long enough.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from convlet.kernels.simd import HAS_AVX2, HAS_AVX512, INT32, SimdVector, broadcast, call

_LOADS_AS_FLOATS = types.float32, types.int8


def _pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> tuple[Any, Any]:
    """Emit the pointer to `array[index]`, the intrinsic's first arguments, and how many elements its row has left."""
    array_type, index_types = signature.args[:2]
    array = context.make_array(array_type)(context, builder, arguments[0])
    parts = zip(cgutils.unpack_tuple(builder, arguments[1]), index_types, strict=True)
    index = [context.cast(builder, part, part_type, types.intp) for part, part_type in parts]
    pointer = cgutils.get_item_pointer(
        context, builder, array_type, array, index, boundscheck=context.enable_boundscheck
    )
    remaining = builder.sub(builder.extract_value(array.shape, array_type.ndim - 1), index[-1])
    return pointer, builder.trunc(remaining, INT32)


def _mask(builder: Any, remaining: Any, width: int) -> Any:
    if HAS_AVX512:  # Bits stay in a mask register all through a loop, whereas LLVM would repeat a comparison.
        bits = ir.IntType(width)
        low_bits = builder.not_(builder.shl(bits(-1), (builder.zext if width > 32 else builder.trunc)(remaining, bits)))
        mask = builder.select(builder.icmp_signed(">=", remaining, INT32(width)), bits(-1), low_bits)
        return builder.bitcast(mask, ir.VectorType(ir.IntType(1), width))
    positions = ir.VectorType(INT32, width)(list(range(width)))
    return builder.icmp_signed("<", positions, broadcast(builder, remaining, width))


def _read(builder: Any, pointer: Any, width: int) -> Any:
    return builder.load(builder.bitcast(pointer, ir.VectorType(pointer.type.pointee, width).as_pointer()), align=1)


def _write(builder: Any, pointer: Any, vector: Any) -> None:
    builder.store(vector, builder.bitcast(pointer, vector.type.as_pointer()), align=1)


def _copy(builder: Any, source: Any, target: Any, count: Any) -> None:
    """Emit a plain loop. The barrier keeps LLVM from unrolling it, or calling `memcpy` and so spilling every sum."""
    with cgutils.for_range(builder, count) as loop:
        index = builder.asm(ir.FunctionType(INT32, [INT32]), "", "=r,0", [loop.index], False)
        builder.store(builder.load(builder.gep(source, [index])), builder.gep(target, [index]))


def _as_floats(builder: Any, vector: Any) -> Any:
    floats = ir.VectorType(ir.FloatType(), vector.type.count)
    return vector if vector.type == floats else builder.sitofp(vector, floats)


def _read_within(builder: Any, pointer: Any, remaining: Any, width: int) -> Any:
    element = pointer.type.pointee
    vector_type, is_float = ir.VectorType(element, width), element == ir.FloatType()

    def masked() -> Any:
        name = f"llvm.masked.load.v{width}{'f32' if is_float else 'i8'}.p0"
        return call(builder, name, vector_type, pointer, INT32(1), _mask(builder, remaining, width), vector_type(None))

    if is_float and HAS_AVX512:
        return masked()
    result = cgutils.alloca_once(builder, ir.VectorType(ir.FloatType(), width))
    with builder.if_else(builder.icmp_signed(">=", remaining, INT32(width)), likely=True) as (fits, at_the_end):
        with fits:
            builder.store(_as_floats(builder, _read(builder, pointer, width)), result)
        with at_the_end:
            if HAS_AVX512 or (HAS_AVX2 and is_float):
                builder.store(_as_floats(builder, masked()), result)
            else:
                _write(builder, buffer := cgutils.alloca_once(builder, element, width), vector_type(None))
                _copy(builder, pointer, buffer, remaining)
                builder.store(_as_floats(builder, _read(builder, buffer, width)), result)
    return builder.load(result)


def _float_vector(array: Any, width: Any) -> SimdVector | None:
    """Return the type that loading from `array` gives. `width` is a constant, or a vector whose width is used."""
    if array.dtype not in _LOADS_AS_FLOATS or not isinstance(width, types.IntegerLiteral | SimdVector):
        return None
    return SimdVector(width.width if isinstance(width, SimdVector) else width.literal_value)


@intrinsic(prefer_literal=True)
def load(typing: Any, array: Any, index: Any, width: Any) -> Any:
    """Return `width` float32 or int8 values as floats, with zeros past the end of the row."""
    if not (result := _float_vector(array, width)):
        return None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _read_within(builder, *_pointer(context, builder, signature, arguments), result.width)

    return result(array, index, width), generate


@intrinsic(prefer_literal=True)
def load_unmasked(typing: Any, array: Any, index: Any, width: Any) -> Any:
    """Return `width` float32 or int8 values as floats."""
    if not (result := _float_vector(array, width)):
        return None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _as_floats(builder, _read(builder, _pointer(context, builder, signature, arguments)[0], result.width))

    return result(array, index, width), generate


@intrinsic(prefer_literal=True)
def load_integers(typing: Any, array: Any, index: Any, width: Any) -> Any:
    """Return `width` integers of the array's own size, unmasked. `width` must be a constant."""
    if not isinstance(width, types.IntegerLiteral):
        return None
    result = SimdVector(width.literal_value, array.dtype.bitwidth)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _read(builder, _pointer(context, builder, signature, arguments)[0], result.width)

    return result(array, index, width), generate


@intrinsic(prefer_literal=True)
def load_int8_as_int16(typing: Any, address: Any, width: Any) -> Any:
    """Return the `width` int8 values at an integer address as int16. `width` must be a constant."""
    if not isinstance(width, types.IntegerLiteral):
        return None
    result = SimdVector(width.literal_value, 16)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = _read(builder, builder.inttoptr(arguments[0], ir.IntType(8).as_pointer()), result.width)
        return builder.sext(values, context.get_value_type(result))

    return result(address, width), generate


@intrinsic
def store(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write a float vector to a float32 array, stopping at the end of the row."""
    if array.dtype != types.float32:
        return None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        (pointer, remaining), width = _pointer(context, builder, signature, arguments), vector.width
        if HAS_AVX512:
            mask = _mask(builder, remaining, width)
            call(builder, f"llvm.masked.store.v{width}f32.p0", ir.VoidType(), arguments[2], pointer, INT32(1), mask)
            return
        with builder.if_else(builder.icmp_signed(">=", remaining, INT32(width)), likely=True) as (fits, at_the_end):
            with fits:
                _write(builder, pointer, arguments[2])
            with at_the_end:
                _write(builder, buffer := cgutils.alloca_once(builder, ir.FloatType(), width), arguments[2])
                _copy(builder, buffer, pointer, remaining)

    return types.void(array, index, vector), generate


@intrinsic
def store_unmasked(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write a vector to an array of its kind. Integers that are smaller than the array's are taken as unsigned."""
    if isinstance(array.dtype, types.Float) == bool(vector.bits):
        return None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer, values = _pointer(context, builder, signature, arguments)[0], arguments[2]
        target = ir.VectorType(pointer.type.pointee, vector.width)
        _write(builder, pointer, values if values.type == target else builder.zext(values, target))

    return types.void(array, index, vector), generate


@intrinsic
def store_rounded(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write a float vector to an int8 or int16 array, unmasked: rounded, and clipped to the same limit on each side."""
    width, limit = vector.width, array.dtype.maxval

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer, values = _pointer(context, builder, signature, arguments)[0], arguments[2]
        for comparison, bound in (">", -limit), ("<", limit):
            bounds = values.type([bound] * width)
            values = builder.select(builder.fcmp_ordered(comparison, values, bounds), values, bounds)
        values = builder.fptosi(
            call(builder, f"llvm.rint.v{width}f32", values.type, values), ir.VectorType(INT32, width)
        )
        _write(builder, pointer, builder.trunc(values, ir.VectorType(pointer.type.pointee, width)))

    return types.void(array, index, vector), generate
