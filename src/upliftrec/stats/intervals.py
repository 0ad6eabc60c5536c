"""Means over users with 95% intervals, and paired comparisons."""

from typing import NamedTuple

import numpy as np

from upliftrec._native.arrays import Floats


class Estimate(NamedTuple):
    """A mean and its 95% interval."""

    mean: float
    low: float
    high: float
    n: int
    """How many values stand behind it."""
    p_value: float
    """Of the two-sided t-test that the true mean is 0."""


def mean_interval(values: Floats, lowest: float = -np.inf, highest: float = np.inf) -> Estimate:
    """Student's t interval, kept within the possible range. NaN values are left out.

    One value says nothing about spread, so its interval is the whole range.

    >>> [round(x, 2) for x in mean_interval(np.array([1, 2, 3, np.nan]))]
    [2.0, -0.48, 4.48, 3, 0.07]
    """
    from scipy.special import stdtr, stdtrit

    values = np.asarray(values, np.float64)
    values = values[~np.isnan(values)]
    n = len(values)
    if n == 0:
        return Estimate(np.nan, np.nan, np.nan, 0, np.nan)
    mean = float(values.mean())
    if n == 1:
        return Estimate(mean, lowest, highest, 1, 1.0)
    error = float(values.std(ddof=1) / np.sqrt(n))
    margin = float(stdtrit(n - 1, 0.975)) * error
    p_value = float(2 * stdtr(n - 1, -abs(mean) / error)) if error else float(mean == 0)
    return Estimate(mean, max(mean - margin, lowest), min(mean + margin, highest), n, p_value)


def paired_difference(values: Floats, others: Floats, span: float = np.inf) -> Estimate:
    """The mean of `values - others`, over the users who have both. Each lies in a range `span`."""
    return mean_interval(np.asarray(values, np.float64) - others, -span, span)
