"""SIMD vectors for kernels: values that hold several numbers, with elementwise arithmetic.

LLVM vectorises a simple loop by itself, but it will not keep several running sums in registers, and it finishes a short
row one number at a time. Elementwise results do not depend on the width of a vector. Horizontal sums do.

Each `@intrinsic` is called from kernels without its first argument. It receives numba types, and returns a signature
and a function that emits LLVM IR. The plain functions that take a `builder` are helpers for emitting that IR.
"""

import operator
from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils, codegen
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

_FEATURES = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
HAS_AVX2 = "+avx2" in _FEATURES
HAS_AVX512 = "+avx512bw" in _FEATURES

# Widths in floats. NARROW is one register, or two of NEON's. Four sums of WIDE stay in registers.
NARROW, WIDE = (16, 64) if HAS_AVX512 else (8, 16)

INT32 = ir.IntType(32)


class SimdVector(types.Type):
    """The numba type of `width` float32 values or, if `bits` is set, of `width` integers of that size."""

    def __init__(self, width: int, bits: int = 0) -> None:
        self.width, self.bits = width, bits
        super().__init__(f"SimdVector({width}, {bits})")


@register_model(SimdVector)
class _SimdVectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector_type: SimdVector) -> None:
        element = ir.IntType(vector_type.bits) if vector_type.bits else ir.FloatType()
        super().__init__(manager, vector_type, ir.VectorType(element, vector_type.width))


def call(builder: Any, name: str, return_type: Any, *arguments: Any) -> Any:
    """Emit a call to the LLVM intrinsic of this name."""
    function_type = ir.FunctionType(return_type, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), arguments)


def shuffle(builder: Any, indices: Iterable[int], first: Any, second: Any = None) -> Any:
    """Emit the vector of the elements at `indices` in `first`, or in `first` and `second` joined end to end."""
    mask = list(indices)
    return builder.shuffle_vector(first, first if second is None else second, ir.VectorType(INT32, len(mask))(mask))


def broadcast(builder: Any, scalar: Any, width: int) -> Any:
    """Emit a vector of `width` copies of a scalar."""
    undefined = ir.VectorType(scalar.type, width)(ir.Undefined)
    return shuffle(builder, [0] * width, builder.insert_element(undefined, scalar, INT32(0)))


def horizontal_reductions(builder: Any, vectors: Any, combine: Callable[[Any, Any], Any]) -> Any:
    """Emit a vector whose element i reduces `vectors[i]` by `combine`. The tuple's length must be a power of two."""
    partial_results = cgutils.unpack_tuple(builder, vectors)
    size = partial_results[0].type.count
    # Each round combines the two halves of every result, and merges two vectors into one so that registers stay full.
    while size := size // 2:
        pairs = [partial_results[at : at + 2] for at in range(0, len(partial_results), 2)]
        indices = range(sum(vector.type.count for vector in pairs[0]))
        halves = [[index for index in indices if index // size % 2 == half] for half in range(2)]
        partial_results = [combine(*(shuffle(builder, half, *pair) for half in halves)) for pair in pairs]
    return partial_results[0]


@intrinsic(prefer_literal=True)
def zeros(typing: Any, width: Any) -> Any:
    """Return a float vector of zeros. `width` must be a constant."""
    result = SimdVector(width.literal_value)
    return result(width), lambda context, *_: context.get_value_type(result)(None)


@intrinsic
def width_of(typing: Any, vector: Any) -> Any:
    return types.int64(vector), lambda context, *_: context.get_constant(types.int64, vector.width)


@intrinsic
def first_element(typing: Any, vector: Any) -> Any:
    """Return element 0 of a float vector."""
    return types.float32(vector), lambda context, builder, _, arguments: builder.extract_element(arguments[0], INT32(0))


@intrinsic
def repeat_four_times(typing: Any, vector: Any) -> Any:
    """Return four copies of `vector`, end to end."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return shuffle(builder, [*range(vector.width)] * 4, arguments[0])

    return SimdVector(4 * vector.width)(vector), generate


@intrinsic
def horizontal_sums(typing: Any, vectors: Any) -> Any:
    """Return a vector whose element i is the sum of `vectors[i]`. The tuple's length must be a power of two."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return horizontal_reductions(builder, arguments[0], builder.fadd)

    return SimdVector(len(vectors))(vectors), generate


@intrinsic
def quarter_sums(typing: Any, vector: Any) -> Any:
    """Return a vector of four elements: the sum of each quarter of `vector`."""
    size = vector.width // 4

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        quarters = [shuffle(builder, range(at, at + size), arguments[0]) for at in range(0, vector.width, size)]
        return horizontal_reductions(builder, cgutils.pack_array(builder, quarters), builder.fadd)

    return SimdVector(4)(vector), generate


def elementwise(argument_types: tuple[Any, ...], emit: Callable[..., Any]) -> Any:
    """Return the signature and code of an intrinsic that is `emit(builder, *vectors)`, with scalars broadcast."""
    result = next(argument for argument in argument_types if isinstance(argument, SimdVector))

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def as_vector(value: Any, value_type: Any) -> Any:
            if value_type == result:
                return value
            return broadcast(builder, context.cast(builder, value, value_type, types.float32), result.width)

        return emit(builder, *map(as_vector, arguments, signature.args))

    return result(*argument_types), generate


@intrinsic
def multiply_add(typing: Any, first: Any, second: Any, addend: Any) -> Any:
    """Return `first * second + addend`, in one instruction where the processor has it."""

    def emit(builder: Any, *vectors: Any) -> Any:
        return call(builder, f"llvm.fmuladd.v{vectors[0].type.count}f32", vectors[0].type, *vectors)

    return elementwise((first, second, addend), emit)


@intrinsic
def if_greater(typing: Any, first: Any, second: Any, then: Any, otherwise: Any) -> Any:
    """Return `np.where(first > second, then, otherwise)`."""

    def emit(builder: Any, first: Any, second: Any, then: Any, otherwise: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", first, second), then, otherwise)

    return elementwise((first, second, then, otherwise), emit)


def _overload_operator(operation: Any, emit: Callable[..., Any]) -> None:
    """Let a binary operator take two SIMD vectors, or one and a scalar."""

    @type_callable(operation)
    def typer(context: Any) -> Any:
        return lambda first, second: next((each for each in (first, second) if isinstance(each, SimdVector)), None)

    @lower_builtin(operation, SimdVector, SimdVector)
    @lower_builtin(operation, SimdVector, types.Number)
    @lower_builtin(operation, types.Number, SimdVector)
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return elementwise(signature.args, emit)[1](context, builder, signature, arguments)


def _add(builder: Any, first: Any, second: Any) -> Any:
    return (builder.add if isinstance(first.type.element, ir.IntType) else builder.fadd)(first, second)


_overload_operator(operator.add, _add)
_overload_operator(operator.sub, ir.IRBuilder.fsub)
_overload_operator(operator.mul, ir.IRBuilder.fmul)
_overload_operator(operator.truediv, ir.IRBuilder.fdiv)
