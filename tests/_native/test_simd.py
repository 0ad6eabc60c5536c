import numba
import numpy as np
import pytest

from upliftrec._native.simd import WIDTH, largest, load, store, total


@numba.njit
def combine(rows):
    store(rows, 2, (load(rows, 0) * 2 - 0.5) * load(rows, 1) + np.float32(1))
    store(rows, 3, 7)
    return total(load(rows, 0)), total(load(rows, 1)), largest(load(rows, 2))


def test_lanes_agree_with_numpy_whatever_kind_of_number_they_meet():
    rows = np.arange(4 * WIDTH, dtype=np.float32).reshape(4, WIDTH)
    expected = (rows[0] * 2 - 0.5) * rows[1] + 1
    assert combine(rows) == (120, 376, expected.max())
    assert rows[2:].tolist() == [expected.tolist(), [7] * WIDTH]


@pytest.mark.parametrize("rows", [np.ones((4, WIDTH)), np.ones((WIDTH, 4), np.float32).T])
def test_an_array_that_is_not_a_run_of_float32_is_refused(rows):
    with pytest.raises(numba.TypingError):
        combine(rows)
