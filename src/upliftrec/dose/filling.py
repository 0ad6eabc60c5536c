"""Fill lists by the fitted effects and a caller's plan."""

import math
from itertools import pairwise

import numpy as np

from upliftrec._native.arrays import Floats, Ints
from upliftrec.data.lists import NO_ITEM, Candidates, Lists
from upliftrec.dose.state import Shared
from upliftrec.dose.terms.share import KNOTS, STEPS, basis
from upliftrec.ranking.allocate import NO_CROWDING, UNLIMITED, Rules
from upliftrec.ranking.page.fill import NO_EFFECTS, PageEffects, fill
from upliftrec.ranking.page.screens import SHORTEST, by_screens, edges
from upliftrec.ranking.parts import Some, lists_by
from upliftrec.ranking.plan import Plan
from upliftrec.ranking.rules import slot_table, soft_cap

_FINEST = 100  # Up to this many slots, tables also hold every share at which a curve bends.
_MOST_CACHED = 64
_LEAST_FALLOFF = 0.05  # Where the top of a list is worth no more, the best items still go there.


class Filler:
    """It remembers the tables of recent plans, and is safe to share between threads."""

    def __init__(self, shared: Shared) -> None:
        model = shared.clicks
        self.shared, self.screen = shared, max(model.curves.length, SHORTEST)
        self._counts_slots = not model.is_flat or bool(model.page_weights)
        self._tables: dict[tuple[object, ...], tuple[Rules, PageEffects]] = {}

    def lists(
        self, candidates: Candidates, value: Floats, segment: Ints, plan: Plan, own: bool
    ) -> Lists:
        """Rows of the candidates in the order to show, and the dose that each gets."""
        lists = self._whole(candidates, value, segment, plan, own)
        if 3 * self.screen > 2 * plan.n or not self._has_screens(plan, own):
            return lists

        def screen(part: Candidates, value: Floats, n: int, is_first: bool) -> Ints:
            free = plan.having(n=n, slots=None, per=None)
            if is_first:
                return self._whole(part, value, segment, free, own).index
            return self._fill(part, value, segment, free, own, 0).index

        return by_screens(lists, candidates, value, self.screen, screen, self._spaces(plan, own))

    def best_first(self, lists: Lists, plan: Plan) -> Lists:
        """The model's own lists, with each screen in order of score, unless they are spaced."""
        if self._spaces(plan, True):
            return lists
        key = np.where(lists.index == NO_ITEM, 1, -lists.score)
        cuts = edges(plan.n, self.screen if self._has_screens(plan, True) else plan.n)
        order = np.hstack([a + key[:, a:b].argsort(1, "stable") for a, b in pairwise(cuts)])
        return lists.reordered(order)

    def _has_screens(self, plan: Plan, own: bool) -> bool:
        changes = own or self.shared.acts or plan.explore or soft_cap(plan) < UNLIMITED
        return bool(plan.strength and changes) and not self.shared.clicks.is_old

    def _spaces(self, plan: Plan, own: bool) -> bool:
        return self._tables_for(plan, own, 0)[1].near.size > 0

    def _whole(
        self, candidates: Candidates, value: Floats, segment: Ints, plan: Plan, own: bool
    ) -> Lists:
        """Only the last screen above a list counts toward its effects. Users forget the rest."""
        if candidates.above is None or not (self._counts_slots and plan.strength):
            return self._fill(candidates, value, segment, plan, own, 0)

        def below(window: int, some: Some, part: Candidates, rows: Some) -> Lists:
            return self._fill(part, value[rows], segment[some], plan, own, max(window, 0))

        ends = candidates.above.indptr
        window = np.minimum(ends[1:] - ends[:-1], max(self.screen, plan.n))
        return lists_by(window, candidates, plan.n, below)

    def _fill(
        self, candidates: Candidates, value: Floats, segment: Ints, plan: Plan, own: bool,
        window: int,
    ) -> Lists:  # fmt: skip
        group = self.shared.whole_group(candidates.categories.n_categories)
        rules, effects = self._tables_for(plan, own, window)
        return fill(candidates, value, group, segment, rules, plan, effects, window)

    def _tables_for(self, plan: Plan, own: bool, window: int) -> tuple[Rules, PageEffects]:
        limits = None if plan.slots is None else plan.slots.tobytes()
        key = plan.n, own, plan.strength, plan.arm, plan.max_shift, limits, window
        if (found := self._tables.get(key)) is None:
            model = self.shared.clicks
            falloff = max(model.falloff, _LEAST_FALLOFF)
            effects = model.page.effects(plan.strength, falloff) if model.page else NO_EFFECTS
            rules = _rules(self.shared, plan, own, window)
            if effects is not NO_EFFECTS and not model.crowds:
                effects = effects._replace(from_the_top=np.diff(rules.curves).max() < 1e-9)
            if len(self._tables) >= _MOST_CACHED:
                self._tables.clear()
            found = self._tables[key] = rules, effects
        return found


def _rules(shared: Shared, plan: Plan, own: bool, window: int) -> Rules:
    """`own` lists have no ranker's list to stay at, so they keep wholly to the supported shares.

    Each table ends with a row for categories added since the fit. The curves are those of the list
    and the `window` rows above it.
    """
    model, support, n = shared.clicks, shared.clicks.support, plan.n
    length, out_of = n + window, model.share.out_of
    steps = math.lcm(length, STEPS) if length <= _FINEST else length
    # Curves with no slope in the log of the slots are wholly given by their knots.
    steps = steps if out_of or model.curves.segments[..., KNOTS].any() else STEPS
    at = basis(np.linspace(0, length, 1 + steps), out_of or length)
    curves = np.exp(np.clip(plan.strength * model.curves.segments @ at.T, -30, 3))
    crowding = NO_CROWDING
    if model.totals is not None and model.crowds:
        levels = model.totals.level(np.arange(n + 1), n)
        crowding = np.exp(np.maximum(plan.strength * model.totals.long_run[levels], -30))

    knots = np.column_stack([support.lowest, support.highest])
    knots = np.vstack([knots, [1, int(np.median(support.highest))]])
    supported = (knots + np.array([-0.5, 0.5])) / STEPS
    supported[(knots[:, 0] <= 1) | (knots[:, 0] > knots[:, 1]) | model.is_flat, 0] = 0
    binds = support.binds and plan.strength > 0
    if model.is_flat and not binds:
        supported[:, 1] = 1

    max_shift, cap = plan.max_shift, soft_cap(plan)
    if cap < UNLIMITED:  # A trial is there to try lists that the log does not hold.
        supported[:] = 0, 1
    elif max_shift is None and support.most_shift:
        max_shift = max(1, round(n * support.most_shift))
    limits = slot_table(plan, shared.whole_group(0 if plan.slots is None else len(plan.slots)))
    shift = UNLIMITED if max_shift is None else int(max_shift)
    return Rules(curves, supported, limits, shift, not (own and binds), crowding, cap)
