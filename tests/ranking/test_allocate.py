from itertools import combinations

import numpy as np
import pytest
from small_logs import membership

from upliftrec.data.lists import Candidates, Lists
from upliftrec.ranking.allocate import UNLIMITED, Rules, allocate
from upliftrec.ranking.jitter import jitter

GRID = np.linspace(0, 1, 11)


def fill(
    sets, value, curves, n, pinned=None, slots=None, max_shift=UNLIMITED, shares=(0, 1), **more
):
    groups = len(curves)
    rows = np.array([0, len(value)]), np.arange(len(value), dtype=np.int32)
    value = np.asarray(value, float)
    candidates = Candidates(*rows, value, membership(sets, groups), pinned)
    slots = np.array(slots or [[0, UNLIMITED]])
    supported = np.array(shares, float).reshape(-1, 2)
    rules = Rules(np.asarray(curves, float)[None], supported, slots, max_shift, **more)
    group, kind = np.arange(groups, dtype=np.int32), np.zeros(1, np.int32)
    chosen = allocate(candidates, value, group, kind, rules, n)[0][0]
    return chosen[chosen >= 0].tolist()


def counts(rows, sets, groups):
    return np.array([sum(sets[r].count(g) / len(sets[r]) for r in rows) for g in range(groups)])


def worth(rows, sets, value, curves):
    share = counts(rows, sets, len(curves)) / len(rows)
    dose = [np.interp(s, GRID, curve) for s, curve in zip(share, curves, strict=True)]
    return sum(value[r] * np.mean([dose[g] for g in sets[r]]) for r in rows)


def problem(rng, overlap):
    groups, size = rng.integers(2, 5), rng.integers(6, 12)
    sets = [
        rng.choice(groups, 1 + (rng.random() < overlap), replace=False).tolist()
        for _ in range(size)
    ]
    return sets, np.sort(rng.random(size))[::-1].copy(), groups, int(rng.integers(2, 6))


def test_a_tiring_category_gives_up_its_weakest_slot():
    # Two of the first category earn 0.5 x (1 + 0.9); one of each earns 0.75 x 1 + 0.6.
    assert fill([[0], [0], [1]], [1, 0.9, 0.6], [1 - GRID / 2, GRID * 0 + 1], 2) == [0, 2]


def test_flat_curves_keep_the_first_rows_even_among_ties():
    assert fill([[1], [1], [0], [0, 1], [0]], [1, 1, 1, 1, 1], np.ones((2, 11)), 2) == [0, 1]


@pytest.mark.parametrize("seed", range(4))
def test_single_categories_equal_brute_force_under_every_rule(seed):
    rng = np.random.default_rng(seed)
    for _ in range(40):
        sets, value, groups, n = problem(rng, 0)
        curves, pinned = rng.uniform(0.2, 1, (groups, 11)), np.zeros(len(sets), bool)
        pinned[rng.integers(len(sets))] = rng.random() < 0.5
        shift = int(rng.integers(0, 4))
        slots = [[int(rng.random() < 0.2), int(rng.integers(2, 6))] for _ in range(groups)]
        before = counts(np.argsort(~pinned, kind="stable")[:n], sets, groups)
        allowed = []
        for rows in combinations(range(len(sets)), n):
            held, (fewest, most) = counts(rows, sets, groups), np.transpose(slots)
            within = (abs(held - before) <= shift) & (fewest <= held) & (held <= most)
            if within.all() and pinned[list(rows)].sum() == pinned.sum():
                allowed.append(rows)
        chosen = fill(sets, value, curves, n, pinned, slots, shift)
        if allowed:
            assert tuple(chosen) in allowed
            best = max(worth(rows, sets, value, curves) for rows in allowed)
            assert worth(chosen, sets, value, curves) == pytest.approx(best)


def test_several_categories_come_close_to_brute_force_and_never_lose():
    rng, reached = np.random.default_rng(0), []
    for _ in range(100):
        sets, value, groups, n = problem(rng, 0.5)
        curves = np.exp(-np.outer(rng.uniform(-0.5, 2, groups), GRID))
        ours = worth(fill(sets, value, curves, n), sets, value, curves)
        assert ours >= worth(range(n), sets, value, curves) - 1e-9
        every = combinations(range(len(sets)), n)
        reached.append(ours / max(worth(rows, sets, value, curves) for rows in every))
    assert np.mean(reached) > 0.995
    assert min(reached) > 0.9


def test_a_list_never_moves_into_an_unsupported_share_but_may_stay_in_one():
    sets, value, binge = [[0], [1]] * 10, np.linspace(1, 0.9, 20), [0.1 + GRID] * 2
    assert counts(fill(sets, value, binge, 10), sets, 2).max() == 10
    assert counts(fill(sets, value, binge, 10, shares=(0, 0.75)), sets, 2).max() == 7
    assert fill(sorted(sets), value, binge, 10, shares=(0, 0.75)) == list(range(10))


def test_a_list_that_may_not_stay_leaves_an_unsupported_share_even_at_a_loss():
    sets, value, flat = [[0]] * 4 + [[1]] * 4, np.arange(8, 0, -1), np.ones((2, 11))
    assert fill(sets, value, flat, 4, shares=(0, 0.5)) == [0, 1, 2, 3]
    assert fill(sets, value, flat, 4, shares=(0, 0.5), may_stay=False) == [0, 1, 4, 5]
    assert fill(sets, value, flat, 4, max_shift=1, shares=(0, 0.5), may_stay=False) == [0, 1, 2, 4]
    # With too few categories to keep to the shares, the list is still filled.
    assert len(fill(sets, value, flat, 4, shares=(0, 0.25), may_stay=False)) == 4


def test_crowding_is_avoided_only_where_that_pays():
    sets, flat, crowding = [[0], [0], [1]], np.ones((2, 11)), np.array([1, 1, 0.8])
    assert fill(sets, [1, 1, 0.7], flat, 2, crowding=crowding) == [0, 2]  # 1.7 against 0.8 x 2.
    assert fill(sets, [1, 1, 0.5], flat, 2, crowding=crowding) == [0, 1]


def random_crowding(rng, n):
    """It falls at some numbers of slots and is level at the others."""
    return np.cumprod([1, 1, *np.where(rng.random(n - 1) < 0.6, rng.uniform(0.6, 0.99, n - 1), 1)])


@pytest.mark.parametrize("crowds", [False, True])
@pytest.mark.parametrize("may_stay", [False, True])
def test_supported_shares_and_crowding_equal_brute_force(may_stay, crowds):
    rng, compared = np.random.default_rng(0), 0
    for _ in range(150):
        sets, value, groups, n = problem(rng, 0)
        curves = rng.uniform(0.2, 1, (groups, 11)) ** rng.integers(2)
        crowding = random_crowding(rng, n) if crowds else np.ones(n + 1)
        pinned = (np.arange(len(sets)) == rng.integers(len(sets))) & (rng.random() < 0.5)
        highest = rng.uniform(0.3, 1.2, groups)
        before = counts(np.argsort(~pinned, kind="stable")[:n], sets, groups)
        most, allowed = np.maximum(np.maximum(highest * n, 1), before * may_stay), {}
        for rows in combinations(range(len(sets)), n):
            held = counts(rows, sets, groups)
            if (held <= most).all() and pinned[list(rows)].sum() == pinned.sum():
                allowed[rows] = worth(rows, sets, value, curves) * crowding[int(held.max())]
        shares, more = (
            np.column_stack([0 * highest, highest]),
            {"crowding": crowding} if crowds else {},
        )
        chosen = fill(sets, value, curves, n, pinned, shares=shares, may_stay=may_stay, **more)
        if allowed:
            assert allowed[tuple(chosen)] == pytest.approx(max(allowed.values()))
            compared += 1
    assert compared > 100


def test_crowding_with_several_categories_comes_close_to_brute_force_and_never_loses():
    rng, reached = np.random.default_rng(0), []
    for _ in range(100):
        sets, value, groups, n = problem(rng, 0.5)
        curves = np.exp(-np.outer(rng.uniform(0, 1, groups), GRID))
        crowding = random_crowding(rng, n)
        every = {
            rows: worth(rows, sets, value, curves) * crowding[int(counts(rows, sets, groups).max())]
            for rows in combinations(range(len(sets)), n)
        }
        ours = every[tuple(fill(sets, value, curves, n, crowding=crowding))]
        assert ours >= every[tuple(range(n))] - 1e-9
        reached.append(ours / max(every.values()))
    assert np.mean(reached) > 0.98


def test_the_coin_is_fair_and_marks_only_rows_that_both_sides_show():
    users, category = 4000, [0, 1, 0, 1, 2, 1, 0]
    score = np.tile(np.arange(7.0, 0, -1), users)
    sets = membership([[0], [1], [2]], 3).take(np.tile(category, users))
    candidates = Candidates(np.arange(users + 1) * 7, np.zeros(7 * users, np.int32), score, sets)
    first = np.arange(users)[:, None] * 7
    rows = first + np.arange(5)
    group = np.arange(3, dtype=np.int32)
    lists, marks = jitter(Lists(rows, score[rows]), candidates, group, 0.5, np.arange(users))
    outcomes, times = np.unique(np.hstack([lists.index - first, marks]), axis=0, return_counts=True)
    assert outcomes.tolist() == [
        [0, 1, 2, 3, 4, 0, 0, 0, 0, 0],
        [0, 1, 2, 4, 6, 1, -1, 0, 0, 0],
        [0, 1, 3, 4, 5, -1, 1, 0, 0, 0],
    ]
    assert times / users == pytest.approx([0.5, 0.25, 0.25], abs=0.025)
    assert np.array_equal(lists.score, score[lists.index])
