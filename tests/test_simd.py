import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from convlet.kernels.integer_simd import bit_count, trailing_zeros, where_any_set, where_equal
from convlet.kernels.jit import blocks_for, kernel
from convlet.kernels.simd_memory import load, load_integers, store, store_rounded


@kernel
def copy(source, start, whole, cut):
    vector = load(source, (start,), 16)
    store(whole, (0,), vector)
    store(cut, (0,), vector)


@pytest.mark.parametrize("dtype", [np.float32, np.int8])
def test_loads_and_stores_stop_at_the_end_of_a_row(dtype):
    values = np.arange(-20, 20).astype(dtype)
    for size in range(1, 20):
        whole, cut = np.full((2, 24), 99, np.float32)
        copy(values[: 3 + size], 3, whole, cut[:size])
        expected = [*values[3 : 3 + min(size, 16)], *[0] * (16 - size)]
        assert whole.tolist() == [*expected, *[99] * 8]
        assert cut.tolist() == [*expected[:size], *[99] * (24 - min(size, 16))]


@kernel
def masks(values, target):
    block = load_integers(values, (0,), 64)
    equal = where_equal(block, target)
    return equal, where_any_set(block, target), trailing_zeros(equal), bit_count(equal)


@given(st.lists(st.sampled_from([0, 1, 2, 3, 200]), min_size=64, max_size=64), st.sampled_from([np.uint8, np.uint32]))
def test_bit_masks_match_plain_comparisons(values, dtype):
    equal = sum((value == 3) << at for at, value in enumerate(values))
    shared = sum((value & 3 > 0) << at for at, value in enumerate(values))
    assert masks(np.array(values, dtype), 3) == (equal, shared, [*values, 3].index(3), values.count(3))


@kernel
def round_into(values, out):
    store_rounded(out, (0,), load(values, (0,), 8))


@pytest.mark.parametrize("dtype", [np.int8, np.int16])
def test_rounding_goes_to_even_and_clips_alike_on_both_sides(dtype):
    values, limit = np.array([0.5, 1.5, -2.5, -0.6, 126.9, 200, -1e9, 1e9], np.float32), np.iinfo(dtype).max
    round_into(values, out := np.empty(8, dtype))
    assert out.tolist() == np.rint(values).clip(-limit, limit).tolist()


def test_blocks_cover_the_columns_and_waste_less_than_half_of_the_last():
    for columns in range(1, 300):
        block, last = blocks_for(columns)
        rest = (columns - 1) % 64 + 1
        assert rest <= last < max(2 * rest, 9)
        assert block == (64 if columns > 64 else None)
