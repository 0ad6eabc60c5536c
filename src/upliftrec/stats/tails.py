"""Tails of two distributions, without SciPy, whose import would be a tenth of a small fit."""

import math
from statistics import NormalDist


def critical_z(chance: float) -> float:
    """The value that a standard normal exceeds with this chance.

    >>> round(critical_z(0.025), 2)
    1.96
    """
    return -NormalDist().inv_cdf(min(max(chance, 1e-300), 1 - 1e-16))


def chi_square_tail(value: float, freedom: int) -> float:
    """The chance that a sum of `freedom` squared standard normals exceeds `value`.

    >>> round(chi_square_tail(5.99, 2), 3)
    0.05
    """
    half = min(max(value / 2, 1e-300), 1e300)
    powers = (k / 2 for k in range(freedom % 2, freedom, 2))
    tail = sum(math.exp(a * math.log(half) - half - math.lgamma(a + 1)) for a in powers)
    return min(tail + freedom % 2 * math.erfc(math.sqrt(half)), 1.0)
