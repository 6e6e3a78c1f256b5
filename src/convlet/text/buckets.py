"""A bucket of the key table is searched with SIMD, because a processor cannot guess which slot will match.

A slot has a key's high bits, and the key's index in its low bits. A free slot, and the last of each bucket, has
`ABSENT` there, or `OVERFLOW` if some keys went on to the next bucket. An exclusive-or with a key's high bits, which
spares that last slot, therefore leaves the result in the smallest slot.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from convlet.kernels.simd import INT32, SimdVector, broadcast, call, horizontal_reductions

SLOTS = 8  # They fill one cache line.
INDEX_MASK = 2**26 - 1
ABSENT, OVERFLOW = -1, -2

_BUCKET_TYPE = ir.VectorType(ir.IntType(64), SLOTS)


@intrinsic
def compare_bucket(typing: Any, address: Any, key: Any) -> Any:
    """Load the bucket at `address` as a SIMD vector, and exclusive-or its slots with the key's high bits."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        mask = _BUCKET_TYPE([~INDEX_MASK] * (SLOTS - 1) + [0])
        high_bits = builder.and_(broadcast(builder, arguments[1], SLOTS), mask)
        return builder.xor(builder.load(builder.inttoptr(arguments[0], _BUCKET_TYPE.as_pointer()), align=8), high_bits)

    return SimdVector(SLOTS, 64)(address, types.uint64), generate


def _results(builder: Any, buckets: Any) -> Any:
    """Reduce each compared bucket to an int32: the key's index, `ABSENT` or `OVERFLOW`."""

    def smaller(first: Any, second: Any) -> Any:
        return call(builder, f"llvm.umin.v{first.type.count}i64", first.type, first, second)

    result_type = ir.VectorType(INT32, buckets.type.count)
    smallest = builder.trunc(horizontal_reductions(builder, buckets, smaller), result_type)
    overflow = result_type([OVERFLOW] * result_type.count)
    mask = result_type([INDEX_MASK] * result_type.count)
    # The two highest values of the low bits are the negative results.
    return builder.add(builder.and_(builder.sub(smallest, overflow), mask), overflow)


@intrinsic
def bucket_result(typing: Any, buckets: Any) -> Any:
    """Return the result for a tuple of one compared bucket."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.extract_element(_results(builder, arguments[0]), INT32(0))

    return types.int32(buckets), generate


@intrinsic
def write_results(typing: Any, buckets: Any, address: Any) -> Any:
    """Write the int32 result of each compared bucket at `address`, and return whether any is `OVERFLOW`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        results = _results(builder, arguments[0])
        builder.store(results, builder.inttoptr(arguments[1], results.type.as_pointer()), align=4)
        overflow = builder.icmp_signed("==", results, results.type([OVERFLOW] * len(buckets)))
        return call(builder, f"llvm.vector.reduce.or.v{len(buckets)}i1", ir.IntType(1), overflow)

    return types.boolean(buckets, address), generate
