from itertools import product

import numpy as np
import pytest
from small_logs import membership

from upliftrec.data.lists import Candidates
from upliftrec.paper.knapsack import best_slots, fill_slots, largest_remainder


@pytest.mark.parametrize("seed", range(40))
def test_it_equals_brute_force_within_both_bounds(seed):
    rng = np.random.default_rng(seed)
    groups, bins, shift = rng.integers(1, 5), rng.integers(1, 7), rng.integers(0, 4)
    ctr = rng.random((8, groups, bins + 1)).round(rng.integers(1, 4))
    shares = rng.multinomial(10, np.ones(groups) / groups, 8) / 10
    ways = np.array([way for way in product(range(bins + 1), repeat=groups) if sum(way) == bins])
    found = best_slots(ctr, shares, max_shift=shift)
    for rates, start, slots in zip(ctr, largest_remainder(shares, bins), found, strict=True):
        allowed = ways[(abs(ways - start) <= shift).all(1)]
        values = (allowed * rates[np.arange(groups), allowed]).sum(1)
        assert slots.tolist() in allowed[values > values.max() - 1e-9].tolist()


def test_the_lower_bound_holds_when_two_groups_would_each_take_a_slot():
    ctr = np.array([[[0.0] * 5, [1] * 5, [0.9] * 5]])
    assert best_slots(ctr, np.array([[1, 0, 0]]), max_shift=1).tolist() == [[3, 1, 0]]


def test_flat_curves_move_nothing():
    slots = best_slots(np.full((1, 3, 11), 0.25), np.array([[0.2, 0.5, 0.3]]), max_shift=3)
    assert slots.tolist() == [[2, 5, 3]]


@pytest.mark.parametrize(
    ("groups", "slots", "pinned", "expected"),
    [
        ([[0], [0], [0], [1], [1]], [1, 2], None, [0, 3, 4]),
        ([[0], [0], [0], [0], [1]], [0, 3], None, [0, 1, 4]),
        ([[0], [0], [0], [1], [1]], [1, 2], 2, [2, 3, 4]),
        ([[0], [0], [0], [1], [1]], [0, 0], 4, [0, 1, 4]),
        ([[0, 1], [0], [0, 1], [1], [1]], [1, 2], None, [0, 2, 3]),
        ([[0]], [1, 2], None, [0, -1, -1]),
    ],
)
def test_groups_fill_in_the_rankers_order(groups, slots, pinned, expected):
    rows = np.arange(len(groups))
    candidates = Candidates(
        np.array([0, len(rows)]), rows, 1 / (rows + 1), membership(groups, 2), rows == pinned
    )
    assert fill_slots(candidates, np.array([slots]), n=3).index.tolist() == [expected]
