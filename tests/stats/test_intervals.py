import numpy as np
import pytest
from scipy.stats import ttest_rel

from upliftrec.stats.intervals import mean_interval, paired_difference


def test_a_paired_difference_equals_scipys():
    a, b = np.random.default_rng(0).random((2, 30))
    ours, theirs = paired_difference(a, b), ttest_rel(a, b)
    assert (ours.low, ours.high) == pytest.approx(tuple(theirs.confidence_interval()))
    assert ours.p_value == pytest.approx(theirs.pvalue)


def test_equal_values_do_not_differ():
    assert paired_difference(np.ones(5), np.ones(5)) == (0, 0, 0, 5, 1)


def test_one_user_gives_the_whole_range_and_none_gives_nothing():
    assert mean_interval(np.array([0.5]), 0, 1)[:4] == (0.5, 0, 1, 1)
    assert mean_interval(np.array([np.nan])).n == 0
