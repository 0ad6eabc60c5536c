"""Trials of seven arms, from each user's clicks. benchmarks/trial.py runs the whole path."""

from functools import cache

import numpy as np
import pytest

from upliftrec.stats.contrasts import Contrast, Rate, arm_rates
from upliftrec.stats.winner import winner

LIFTS = {
    "all alike": (0, 0, 0, 0, 0, 0),
    "all a little harmful": (-0.01, -0.01, -0.01, -0.01, -0.01, -0.01),
    "more and more harmful": (0, -0.01, -0.03, -0.1, -0.2, -0.3),
    "three tie": (0.3, 0.3, 0.3, 0.1, 0, -0.1),
    "one stands out": (0, 0, 0, 0, 1, 0),
}


@cache
def trials(name):
    """For each run: the winner, its true lift, and its lift with no allowance for winning."""
    rng, lifts, arm = np.random.default_rng(0), np.r_[0, LIFTS[name]], np.arange(1050) % 7
    runs = []
    for _ in range(400):
        clicks = rng.poisson((1 + lifts[arm]) * rng.gamma(3, 3, len(arm))).astype(float)
        control, *arms = arm_rates(arm, clicks)
        found = winner(control, arms, 0.01)
        runs.append((found, LIFTS[name][found.arm], Contrast(arms[found.arm], control).lift()))
    return runs


@pytest.mark.parametrize("name", LIFTS)
def test_the_winners_interval_holds_the_truth_and_few_wins_are_false(name):
    runs = trials(name)
    assert 0.9 <= np.mean([x.gain.low <= truth <= x.gain.high for x, truth, _ in runs]) <= 0.99
    assert np.mean([x.beats_control and truth <= 0 for x, truth, _ in runs]) <= 0.02
    assert all(x.gain.low > 0 for x, *_ in runs if x.beats_control)


def test_most_of_the_winners_luck_is_taken_off():
    allowed, plain = np.mean([(x.gain.value, y.value) for x, _, y in trials("all alike")], 0)
    assert 0 < allowed < plain / 2


def test_a_clear_winner_wins_and_keeps_its_gain():
    for found, _, plain in trials("one stands out"):
        assert found.beats_control and found.arm == 4
        assert found.gain.value == pytest.approx(plain.value)


def test_the_interval_of_a_narrow_win_among_equals_agrees_that_it_is_one():
    control, values = Rate(10_000, 1.0, 1.0, 9999), np.linspace(1.05, 1.15, 51)
    found = [winner(control, [Rate(1000, x, 1.0, 999)] * 6, 0.01) for x in values]
    assert not found[0].beats_control and found[-1].beats_control
    assert all(x.gain.low > 0 for x in found if x.beats_control)
