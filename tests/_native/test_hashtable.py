import numpy as np
import pytest

from upliftrec._native.hashtable import Lookup


@pytest.mark.parametrize("size", [0, 1, 2, 64, 1000])
@pytest.mark.parametrize("stride", [1, 2**20 + 1, 2**50], ids=["dense", "sparse", "high bits"])
def test_lookup_equals_a_binary_search(size, stride):
    rng = np.random.default_rng(size)
    numbers = np.sort(rng.choice(4000, size, replace=False) - 2000) * stride
    wanted = np.r_[np.arange(-2001, 2001) * stride, numbers + 1, -(2**63), 2**63 - 1]
    expected = np.where(np.isin(wanted, numbers), np.searchsorted(numbers, wanted), -1).tolist()
    lookup = Lookup(numbers)
    assert lookup(wanted).tolist() == expected
    assert [lookup.one(number) for number in wanted.tolist()] == expected
