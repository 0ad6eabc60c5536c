import numpy as np
import pytest
from scipy.special import chdtrc, ndtri

from upliftrec.stats.tails import chi_square_tail, critical_z


@pytest.mark.parametrize("freedom", [1, 2, 3, 8, 127, 512])
def test_the_chi_square_tail_matches_scipy(freedom):
    for value in [0, 1e-9, np.inf, *freedom * np.geomspace(0.01, 100, 30)]:
        expected = pytest.approx(chdtrc(freedom, value), rel=1e-9, abs=1e-140 if value else 0)
        assert chi_square_tail(value, freedom) == expected


def test_critical_values_match_scipy_and_stay_finite():
    for chance in (1e-12, 0.005, 0.5, 0.9):
        assert critical_z(chance) == pytest.approx(-ndtri(chance))
    assert critical_z(1) < -8
