"""Searching a bucket of the key table: all its slots at once, because a processor cannot guess which one will match.

A slot has a key's high bits, and its position in the low ones. A slot that is free, and the last of each bucket, has
`ABSENT` there, or `FURTHER` if some keys did not fit. So after an exclusive-or with a key's high bits, which spares
that last slot, the least slot is the answer.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from convlet.kernels.simd import INT32, SimdVector, call, horizontal_reductions, repeated

SLOTS = 8  # One cache line.
POSITIONS = 2**26 - 1
ABSENT, FURTHER = -1, -2

_LINE = ir.VectorType(ir.IntType(64), SLOTS)


@intrinsic
def compared(typing: Any, address: Any, key: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        high_bits = builder.and_(repeated(builder, arguments[1], SLOTS), _LINE([~POSITIONS] * (SLOTS - 1) + [0]))
        return builder.xor(builder.load(builder.inttoptr(arguments[0], _LINE.as_pointer()), align=8), high_bits)

    return SimdVector(SLOTS, 64)(address, types.uint64), generate


def _answers(builder: Any, buckets: Any) -> Any:
    def smaller(first: Any, second: Any) -> Any:
        return call(builder, f"llvm.umin.v{first.type.count}i64", first.type, first, second)

    kind = ir.VectorType(INT32, buckets.type.count)
    least, further = builder.trunc(horizontal_reductions(builder, buckets, smaller), kind), kind([FURTHER] * kind.count)
    # The two highest values of the low bits are the negative answers.
    return builder.add(builder.and_(builder.sub(least, further), kind([POSITIONS] * kind.count)), further)


@intrinsic
def answer(typing: Any, buckets: Any) -> Any:
    """For a tuple of one `compared` bucket."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.extract_element(_answers(builder, arguments[0]), INT32(0))

    return types.int32(buckets), generate


@intrinsic
def write_answers(typing: Any, buckets: Any, address: Any) -> Any:
    """Write an int32 for each `compared` bucket, and return whether any is `FURTHER`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        found = _answers(builder, arguments[0])
        builder.store(found, builder.inttoptr(arguments[1], found.type.as_pointer()), align=4)
        further = builder.icmp_signed("==", found, found.type([FURTHER] * len(buckets)))
        return call(builder, f"llvm.vector.reduce.or.v{len(buckets)}i1", ir.IntType(1), further)

    return types.boolean(buckets, address), generate
