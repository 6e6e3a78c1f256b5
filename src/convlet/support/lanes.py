"""Vector registers for kernels: a value that holds several float32 numbers, with ordinary arithmetic.

LLVM vectorises a simple loop by itself, but it will not keep several running sums in registers, and it finishes a short
row one number at a time. Each lane is computed alone, so a result does not depend on the width.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils, codegen
from numba.extending import intrinsic, models, overload, register_model

_FEATURES = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
# One register, and as many as can be held four times over.
NARROW, WIDE = (16, 64) if "+avx512f" in _FEATURES else (8, 16)
_INDEX = ir.IntType(32)


class Lanes(types.Type):
    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f"Lanes({width})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        super().__init__(manager, kind, ir.VectorType(ir.FloatType(), kind.width))


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    shape = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, shape, name), arguments)


def _repeated(builder: Any, value: Any, width: int) -> Any:
    blank = ir.VectorType(value.type, width)(ir.Undefined)
    return builder.shuffle_vector(
        builder.insert_element(blank, value, _INDEX(0)), blank, ir.VectorType(_INDEX, width)(None)
    )


def _place(context: Any, builder: Any, signature: Any, arguments: Any, width: int) -> tuple[Any, Any, Any]:
    """The address of `array[index]`, its alignment, and which lanes from there are inside the last axis."""
    kind, index_kinds = signature.args[:2]
    array = context.make_array(kind)(context, builder, arguments[0])
    parts = zip(cgutils.unpack_tuple(builder, arguments[1]), index_kinds, strict=True)
    index = [context.cast(builder, part, part_kind, types.intp) for part, part_kind in parts]
    address = cgutils.get_item_pointer(context, builder, kind, array, index, boundscheck=context.enable_boundscheck)
    left = builder.trunc(builder.sub(builder.extract_value(array.shape, kind.ndim - 1), index[-1]), _INDEX)
    numbers = ir.VectorType(_INDEX, width)(list(range(width)))
    return address, _INDEX(4), builder.icmp_signed("<", numbers, _repeated(builder, left, width))


@intrinsic(prefer_literal=True)
def load(typing: Any, array: Any, index: Any, width: Any) -> Any:
    """`width` numbers from `array[index]` on, with zeros past the end of the last axis, which must be contiguous."""
    if not isinstance(width, types.IntegerLiteral) or array.dtype != types.float32:
        return None
    kind = Lanes(width.literal_value)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        zeros, place = context.get_value_type(kind)(None), _place(context, builder, signature, arguments, kind.width)
        return _call(builder, f"llvm.masked.load.v{kind.width}f32.p0", zeros.type, *place, zeros)

    return kind(array, index, width), generate


@intrinsic
def store(typing: Any, array: Any, index: Any, value: Any) -> Any:
    """Write to `array[index]` on, up to the end of the last axis."""
    if array.dtype != types.float32:
        return None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        place = _place(context, builder, signature, arguments, value.width)
        _call(builder, f"llvm.masked.store.v{value.width}f32.p0", ir.VoidType(), arguments[2], *place)

    return types.void(array, index, value), generate


@intrinsic(prefer_literal=True)
def zeros(typing: Any, width: Any) -> Any:
    kind = Lanes(width.literal_value)
    return kind(width), lambda context, *_: context.get_value_type(kind)(None)


def _lane_by_lane(kinds: tuple[Any, ...], build: Any) -> Any:
    """The signature and code of `build(builder, *vectors)`. A plain number stands for itself in every lane."""
    result = next(kind for kind in kinds if isinstance(kind, Lanes))

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vectors = [
            value
            if kind == result
            else _repeated(builder, context.cast(builder, value, kind, types.float32), result.width)
            for value, kind in zip(arguments, signature.args, strict=True)
        ]
        return build(builder, *vectors)

    return result(*kinds), generate


@intrinsic
def multiply_add(typing: Any, first: Any, second: Any, addend: Any) -> Any:
    def build(builder: Any, *vectors: Any) -> Any:
        return _call(builder, f"llvm.fmuladd.v{vectors[0].type.count}f32", vectors[0].type, *vectors)

    return _lane_by_lane((first, second, addend), build)


@intrinsic
def if_greater(typing: Any, first: Any, second: Any, then: Any, otherwise: Any) -> Any:
    """`then if first > second else otherwise`."""

    def build(builder: Any, first: Any, second: Any, then: Any, otherwise: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", first, second), then, otherwise)

    return _lane_by_lane((first, second, then, otherwise), build)


def _define(symbol: Any, instruction: Any) -> None:
    @intrinsic
    def apply(typing: Any, first: Any, second: Any) -> Any:
        return _lane_by_lane((first, second), instruction)

    @overload(symbol, jit_options={"_nrt": False, "forceinline": True})
    def choose(first: Any, second: Any) -> Any:
        def implementation(first: Any, second: Any) -> Any:
            return apply(first, second)

        return implementation if isinstance(first, Lanes) or isinstance(second, Lanes) else None


_define(operator.add, ir.IRBuilder.fadd)
_define(operator.sub, ir.IRBuilder.fsub)
_define(operator.mul, ir.IRBuilder.fmul)
_define(operator.truediv, ir.IRBuilder.fdiv)
