"""Pages against hand-checked cases, and against trying every list."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import combinations, permutations

import numpy as np
import pytest
from small_logs import membership

from upliftrec.data.lists import Above, Candidates, Lists
from upliftrec.ranking.allocate import UNLIMITED, Rules
from upliftrec.ranking.page.fill import NO_EFFECTS, PageEffects, fill
from upliftrec.ranking.page.screens import by_screens
from upliftrec.ranking.places import at_places
from upliftrec.ranking.plan import Plan
from upliftrec.ranking.rules import slot_table

GRID = np.linspace(0, 1, 11)
SPACED = PageEffects(np.ones((0, 1)), np.array([[0.5]]), 0.25)


@dataclass
class Problem:
    """Rows past the candidates' values are those above the list, from the top."""

    sets: list
    value: list
    n: int
    group: list | None = None
    curves: np.ndarray | None = None
    crowding: tuple = ()
    creator: list | None = None
    limits: dict = field(default_factory=dict)
    per: int | None = None
    pins: dict = field(default_factory=dict)
    """By row, its place or -1."""
    effects: PageEffects = NO_EFFECTS

    def __post_init__(self):
        self.n_categories = 1 + max(map(max, self.sets))
        self.group = np.int32(range(self.n_categories) if self.group is None else self.group)
        self.curves = np.ones((1, 11)) if self.curves is None else self.curves
        self.count = len(self.value)
        self.above = list(range(self.count, len(self.sets)))

    def candidates(self):
        count, sets = self.count, membership(self.sets, self.n_categories)
        facets = np.int32(self.creator or [-1] * len(self.sets))[:, None]
        return Candidates(
            np.array([0, count]),
            np.arange(count, dtype=np.int32),
            np.array(self.value, float),
            sets.take(np.arange(count)),
            np.array([row in self.pins for row in range(count)]),
            np.int32([self.pins.get(row, -1) for row in range(count)]),
            facets[:count],
            above=Above(np.array([0, len(self.above)]), sets.set_of[count:], facets[count:]),
        )

    def solve(self):
        slots = [self.limits.get(c, (0, UNLIMITED)) for c in range(self.n_categories)]
        per = None if self.per is None else np.array([self.per])
        plan = Plan(self.n, slots=np.array(slots) if self.limits else None, per=per)
        rules = Rules(
            self.curves[None], np.array([[0.0, 1.0]]), slot_table(plan, self.group), UNLIMITED,
            crowding=np.array(self.crowding, float),
        )  # fmt: skip
        pool, segment = self.candidates(), np.zeros(1, np.int32)
        rows = fill(
            pool, pool.score, self.group, segment, rules, plan, self.effects, len(self.above)
        ).index[0]
        return rows[rows >= 0].tolist()

    def maker(self, row):
        return self.creator[row] if self.creator and self.creator[row] >= 0 else f"none {row}"

    def breaks_a_maximum(self, rows):
        """One that the pins and the rows above break by themselves only bars further rows."""
        page = [*self.above, *rows]
        held, made = Counter(c for r in page for c in self.sets[r]), Counter(map(self.maker, page))
        return any(
            any(held[c] > self.limits.get(c, (0, 99))[1] for c in self.sets[row])
            or made[self.maker(row)] > (self.per or 99)
            for row in rows
            if row not in self.pins
        )

    def missing(self, rows):
        held = Counter(c for row in (*self.above, *rows) for c in self.sets[row])
        return sum(max(fewest - held[c], 0) for c, (fewest, _) in self.limits.items())

    def worth(self, rows):
        page, (by_slots, near, falloff, _) = [*self.above, *rows], self.effects
        groups = {row: [self.group[c] for c in self.sets[row]] for row in page}

        def slots(g, among):
            return sum(groups[row].count(g) / len(groups[row]) for row in among)

        dose = {
            g: np.interp(
                slots(g, page) / len(page), GRID, self.curves[min(g, len(self.curves) - 1)]
            )
            for row in rows
            for g in groups[row]
        }
        made, total = Counter(map(self.maker, page)), 0
        for place, row in list(enumerate(page))[len(self.above) :]:
            earned = self.value[row] * (place + 1) ** -falloff
            earned *= sum(dose[g] for g in groups[row]) / len(groups[row])
            earned *= by_slots[0, made[self.maker(row)]] if len(by_slots) else 1
            for apart, other in enumerate(page[:place][::-1][: near.shape[1]]):
                earned *= near[0, apart] if set(groups[row]) & set(groups[other]) else 1
                if len(near) > 1 and self.maker(row) == self.maker(other):
                    earned *= near[1, apart]
            total += earned
        most = int(max((slots(g, rows) for g in dose), default=0) + 0.499)
        return total * (self.crowding[most] if len(self.crowding) else 1)

    def best_sets(self):
        """Those that keep the maxima and the pins, miss the fewest slots, and then are longest."""
        every = (x for n in range(self.n + 1) for x in combinations(range(self.count), n))
        allowed = [x for x in every if self.pins.keys() <= set(x) and not self.breaks_a_maximum(x)]
        best = min((self.missing(x), -len(x)) for x in allowed)
        return [x for x in allowed if (self.missing(x), -len(x)) == best]

    def is_seated(self, rows):
        return all(rows.index(r) == min(p, len(rows) - 1) for r, p in self.pins.items() if p >= 0)


def random_problem(rng, spaced, overlap=0.4, from_the_top=False):
    categories, count, n = rng.integers(2, 6), rng.integers(6, 10), int(rng.integers(2, 6 - spaced))
    rows = count + rng.choice([0, 0, 1, 2])
    sets = [
        rng.choice(categories, 1 + (rng.random() < overlap), replace=False).tolist()
        for _ in range(rows)
    ]
    categories = 1 + max(map(max, sets))
    limited = (c for c in range(categories) if rng.random() < 0.5)
    by_slots = np.maximum(np.arange(9.0), 1)[None] ** -rng.uniform(0, 0.8)
    near = rng.uniform(0.4, 1, (2, 1)) ** np.array([1, 0.4]) if spaced else NO_EFFECTS.near
    crowds = rng.random() < 0.2 and not from_the_top
    return Problem(
        sets,
        np.sort(rng.lognormal(0, 0.4, count))[::-1],
        n,
        group=rng.integers(3, size=categories) if rng.random() < 0.3 else None,
        curves=np.exp(-np.outer(rng.uniform(0 if from_the_top else -0.3, 1.5, 5), GRID)),
        crowding=np.cumprod([1, 1, *rng.uniform(0.85, 1, n - 1)]) if crowds else (),
        creator=rng.integers(-1, 4, rows).tolist(),
        limits={c: (int(rng.choice([0, 0, 1, 2])), int(rng.integers(2, 4))) for c in limited},
        per=rng.choice([None, 1, 2]),
        pins={int(rng.integers(count)): int(rng.integers(-1, n))} if rng.random() < 0.4 else {},
        effects=PageEffects(by_slots, near, 0.25 * spaced, from_the_top),
    )


def part_of_the_best(problem):
    rows, sets = problem.solve(), problem.best_sets()
    assert tuple(sorted(rows)) in sets
    assert problem.is_seated(rows)
    if problem.effects.near.size:
        sets = [x for one in sets for x in permutations(one) if problem.is_seated(x)]
    else:
        free = [row for row in rows if problem.pins.get(row, -1) < 0]
        assert free == sorted(free)
    return problem.worth(rows) / max(map(problem.worth, sets)) if rows else 1


@pytest.mark.parametrize("from_the_top", [False, True])
@pytest.mark.parametrize("spaced", [False, True])
def test_lists_keep_every_rule_and_come_within_a_percent_of_brute_force(spaced, from_the_top):
    rng = np.random.default_rng(0)
    reached = [part_of_the_best(random_problem(rng, spaced, 0.4, from_the_top)) for _ in range(150)]
    assert np.mean(reached) > 0.99
    assert max(reached) < 1 + 1e-9


def test_single_categories_under_limits_and_pins_are_exact():
    rng = np.random.default_rng(1)
    for _ in range(100):
        drawn = random_problem(rng, False, overlap=0)
        problem = Problem(
            drawn.sets[: drawn.count], drawn.value, drawn.n, curves=rng.uniform(0.2, 1, (5, 11)),
            limits=drawn.limits, pins=drawn.pins,
        )  # fmt: skip
        problem.limits = {c: x for c, x in problem.limits.items() if c < problem.n_categories}
        if all(len(x) == problem.n for x in problem.best_sets()):
            assert part_of_the_best(problem) == pytest.approx(1)


def test_an_item_counts_whole_toward_each_of_its_categories():
    sets, value = [[0, 1], [0, 2], [1], [2], [3, 2]], [5, 4, 3, 2, 1]
    assert Problem(sets, value, 2, limits={0: (0, 1)}).solve() == [0, 2]
    assert Problem(sets, value, 2, limits={3: (1, 2)}).solve() == [0, 4]


def test_a_maximum_shortens_a_list_that_cannot_be_filled_without_breaking_it():
    assert Problem([[0], [0], [0], [1]], [4, 3, 2, 1], 4, limits={0: (0, 1)}).solve() == [0, 3]


def test_the_best_item_gives_way_if_only_that_fills_the_list():
    limits = {0: (0, 1), 1: (0, 1)}
    assert Problem([[0, 1], [0], [1]], [9, 1, 1], 2, limits=limits).solve() == [1, 2]


def test_a_long_list_under_tight_caps_is_short_only_if_nothing_more_fits():
    rng, short = np.random.default_rng(0), 0
    for _ in range(60):
        sets = [rng.choice(8, rng.integers(1, 4), replace=False).tolist() for _ in range(90)]
        problem = Problem(
            sets, np.sort(rng.lognormal(0, 1, 90))[::-1], 30,
            creator=rng.integers(12, size=90).tolist(), per=2,
            limits=dict.fromkeys(range(8), (0, 4)),
        )  # fmt: skip
        rows = problem.solve()
        assert not problem.breaks_a_maximum(rows)
        assert all(problem.breaks_a_maximum([*rows, x]) for x in range(90) if x not in rows)
        short += len(rows) < 24
    assert short > 10


def test_a_cap_takes_the_next_best_however_little_they_are_worth():
    value = [1, 0.5, 3e-9, 2e-9, 1e-9]
    assert Problem([[0]] * 5, value, 3, creator=[7, 7, 8, 8, 9], per=1).solve() == [0, 2, 4]


def test_like_items_are_moved_apart_only_where_that_pays():
    sets = [[0], [0], [1]]
    assert Problem(sets, [1, 0.9, 0.5], 3, effects=SPACED).solve() == [0, 2, 1]
    # Second place counts 0.84 and third 0.76, so a slight effect is not worth a poor item there.
    slight = SPACED._replace(near=np.array([[0.98]]))
    assert Problem(sets, [1, 0.9, 0.5], 3, effects=slight).solve() == [0, 1, 2]


def test_a_list_follows_on_from_the_item_above_it():
    assert Problem([[0], [1], [0]], [1, 0.8], 2, effects=SPACED).solve() == [1, 0]


def test_groups_that_share_a_bit_are_still_told_apart():
    assert Problem([[0], [64], [1]], [1, 0.9, 0.8], 3, effects=SPACED).solve() == [0, 1, 2]


def test_pins_beyond_a_short_list_go_last_and_in_their_order():
    pool = Problem([[0]] * 4, [4, 3, 2, 1], 9, pins={0: 8, 1: 6, 3: 0}).candidates()
    lists = Lists(np.array([[0, 1, 2, 3, -1]]), np.array([[4.0, 3, 2, 1, 0]]))
    assert at_places(lists, pool).index.tolist() == [[3, 2, 1, 0, -1]]


def test_screens_keep_a_long_list_s_rows_and_pins_and_start_with_the_best():
    pool = Problem([[0]] * 8, [1, 2, 3, 4, 5, 6, 7, 8], 6, pins={1: 3}).candidates()

    def best(part, value, n, _):
        return np.sort(np.argsort(-value)[:n])[None]

    rows = np.array([[0, 1, 2, 3, 4, 5]])
    lists = by_screens(Lists(rows, 10.0 * rows), pool, pool.score, 2, best, False)
    assert lists.index.tolist() == [[4, 5, 2, 1, 3, 0]]
    assert np.array_equal(lists.score, 10 * lists.index)
