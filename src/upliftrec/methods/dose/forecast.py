"""Predict what some lists gain over others, with every error that the model knows of.

Lists are valued by posterior means and not by the curves that chose them, which is what keeps the
luck of a noisy estimate from counting as a gain.
"""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from upliftrec.backends.response.scoring import predict
from upliftrec.backends.response.users import LEVEL, VARIANCE
from upliftrec.core.arrays import Floats, Ints
from upliftrec.core.catalog import Catalog
from upliftrec.core.lists import NO_ITEM, Plan
from upliftrec.core.ragged import Ragged, owners
from upliftrec.effects.dose.curves import Curves
from upliftrec.effects.dose.knots import KNOTS, STEPS
from upliftrec.effects.dose.tally import usual_mix
from upliftrec.methods.change import Change, Comparison, as_candidates
from upliftrec.methods.dose.diagnostics import Forecast, Trials
from upliftrec.methods.dose.method import Dose
from upliftrec.policies.shares import shares_of
from upliftrec.stats.lift import Lift

_STEP = 0.1  # For derivatives by differences.


def own_lists(dose: Dose, users: Ints, catalog: Catalog, exclude: Ragged, plan: Plan) -> Comparison:
    """What `recommend` gives, beside the backend's own top n."""
    if dose.backend is None:
        return Comparison.recommended(dose, users, catalog, exclude, plan)
    every = Plan(max(plan.n, dose.shared.settings.candidates), strength=0.0)
    pool = as_candidates(dose.recommend(users, catalog, exclude, every), catalog)
    return Comparison.reranked(dose, users, pool, replace(plan, score_kind="rank"))


def forecast(dose: Dose, trials: Trials, lists: Comparison) -> Forecast:
    shared, curves = dose.shared, dose.shared.curves
    people = dose.people.take(lists.users)
    change = Change.of(lists, shared.group, people.share, people.response.interest[:, LEVEL])
    borrowed = lists.ranked and lists.plan.score_kind == "rank"
    slots = _Slots.of(dose, trials, lists)
    value, rivals = _values(dose, trials, lists)
    if not change.replaced[1:].any() and np.array_equal(*slots.split(lists.pool.item[slots.row])):
        return Forecast(Lift(0.0, 0.0, 0.0), {}, change, borrowed)

    # A check that fired has cut the curves acted on, and the plain estimate is not to be believed.
    suspect = not curves.randomised and any(check.fired for check in curves.checks.values())
    centre = curves.average if suspect else curves.ungated
    worth = slots.worth(value, curves, centre)
    if not all(side.any() for side in slots.split(worth)):
        return Forecast(Lift(0.0, 0.0, 0.0), {}, change, borrowed)
    gain, part = slots.log_ratio(worth), slots.parts(worth)
    variance = _noise(dose, lists, slots, part)
    for rival, error in rivals:
        variance += (error * (slots.log_ratio(slots.worth(rival, curves, centre)) - gain)) ** 2

    slope = slots.slope(part, curves)
    checks = {
        name: Lift.from_log(
            slots.log_ratio(slots.worth(value, curves, x.multiple * x.curves)),
            np.sqrt(variance + (x.error * np.vdot(slope, x.curves)) ** 2),
        )
        for name, x in trials.replicas.items()
    }
    variance += np.square(np.tensordot(slope, curves.root, 2)).sum()
    return Forecast(Lift.from_log(gain, np.sqrt(variance)), checks, change, borrowed)


class _Slots(NamedTuple):
    """Every slot of the lists before, and then of those after."""

    n_before: int
    user: Ints
    row: Ints
    kind: Ints
    place: Floats
    groups: Ragged
    cell: Ints
    """For each of `groups.values`, its group and the knot below its share."""
    onward: Floats
    """How far that share lies toward the next knot."""

    @classmethod
    def of(cls, dose: Dose, trials: Trials, lists: Comparison) -> Self:
        curves, members = dose.shared.curves, lists.groups(dose.group)
        both = np.vstack([lists.before, lists.after])
        owner, rank = np.nonzero(both != NO_ITEM)
        row, user = both[owner, rank], owner % len(lists.users)
        groups = members.take(row).per_item()
        at = shares_of(both, members)[owner[groups.rows], groups.values] * STEPS
        knot = np.minimum(at.astype(int), STEPS - 1)
        column = np.searchsorted(curves.place.position_edges, trials.first_position + rank, "right")
        place = np.exp(curves.place.weights[column]) if trials.has_position else np.ones(len(row))
        kind = np.minimum(dose.people.response.group[lists.users], len(curves.acted_on) - 1)
        n_before = int(np.count_nonzero(lists.before != NO_ITEM))
        cell = groups.values * KNOTS + knot
        return cls(n_before, user, row, kind[user], place, groups, cell, at - knot)

    def split(self, values: Floats | Ints) -> list[Floats]:
        return np.split(values, [self.n_before])  # type: ignore[return-value]

    def worth(self, value: Floats, curves: Curves, truth: Floats) -> Floats:
        """Each slot's expected outcome, were the population's curves `truth`."""
        # Interests were fitted at the shares in the log, so other curves must agree there.
        shift = truth - curves.average
        shift = shift - (shift * usual_mix(curves.rows)).sum(1, keepdims=True)
        table = curves.acted_on + shift
        table = np.concatenate([table, table.mean(1, keepdims=True)], 1).reshape(len(table), -1)
        kind = self.kind[self.groups.rows]
        effect = (1 - self.onward) * table[kind, self.cell]
        effect += self.onward * table[kind, self.cell + 1]
        effect = np.bincount(self.groups.rows, effect) / self.groups.lengths
        return value[self.row] * self.place * np.exp(effect.clip(-20, 20))

    def log_ratio(self, worth: Floats) -> float:
        before, after = self.split(worth)
        return float(np.log(after.sum() / before.sum()))

    def parts(self, worth: Floats) -> Floats:
        """The derivative of `log_ratio` by the log of each slot's worth."""
        before, after = self.split(worth)
        return np.r_[-before / before.sum(), after / after.sum()]

    def by_group(self, part: Floats) -> Floats:
        return (part / self.groups.lengths)[self.groups.rows]

    def slope(self, part: Floats, curves: Curves) -> Floats:
        """The derivative of `log_ratio` by the curves."""
        part, size = self.by_group(part), curves.average.size + KNOTS
        slope = np.bincount(self.cell, part * (1 - self.onward), size)
        slope = (slope + np.bincount(self.cell + 1, part * self.onward, size)).reshape(-1, KNOTS)
        slope = slope[:-1] + slope[-1] / (len(slope) - 1)
        return slope - slope.sum(1, keepdims=True) * usual_mix(curves.rows)


def _values(
    dose: Dose, trials: Trials, lists: Comparison
) -> tuple[Floats, list[tuple[Floats, float]]]:
    """What the pool's rows are worth before the dose, and other valuations that may be right.

    Each of those comes with the standard error, in multiples of its distance from the first.
    """
    shared, users, pool, plan = dose.shared, lists.users, lists.pool, lists.plan
    if lists.ranked and plan.score_kind == "value":
        return pool.score, []
    group, owner = shared.whole_group(pool.categories.n_categories), owners(pool.indptr)
    value = own = predict(shared.response, dose.people.response, users, pool, group)
    rivals = []

    def like(values: Floats, scale: Floats) -> Floats:
        """`values`, scaled so that each user's first list is worth what it is by `scale`."""
        first = lists.before[lists.before != NO_ITEM]
        have, want = (np.bincount(owner[first], x[first], len(users)) for x in (values, scale))
        return values * (want / np.maximum(have, 1e-300))[owner]

    if lists.ranked:
        ordered = dose.values(users, pool, replace(plan, strength=0.0))
        value = like(dose.values(users, pool, replace(plan, strength=1.0)), ordered)
        if shared.ranker is not None:
            less = dose.values(users, pool, replace(plan, strength=1 - _STEP))
            rivals.append((like(less, value), trials.missed_error / _STEP))
        # The ranker may know as much as its order claims, or nothing that we do not.
        own = like(own, value)
        rivals.append((value, 0.6))
        value = (value + own) / 2

    fit = trials.calibration
    error = 0.5 if fit is None else float(np.hypot(fit.slope - 1, fit.slope_error))
    return value, [*rivals, (like(value ** (1 + _STEP), value), error / _STEP)]


def _noise(dose: Dose, lists: Comparison, slots: _Slots, part: Floats) -> float:
    """The variance due to the choice of users, and to errors in their levels and in items."""
    n_users, n_groups = len(lists.users), dose.shared.n_groups
    variance = np.square(np.bincount(slots.user, part)).sum()
    if lists.ranked and lists.plan.score_kind == "value":
        return float(variance)
    group = np.minimum(slots.groups.values, n_groups - 1)
    cell = slots.user[slots.groups.rows] * n_groups + group
    moved = np.bincount(cell, slots.by_group(part), n_users * n_groups)
    variance += np.square(moved) @ dose.people.response.interest[lists.users, VARIANCE].ravel()
    vectors, item = dose.shared.response.vectors, lists.pool.item[slots.row]
    known = (item >= 0) & (item < len(vectors) - 1)
    moved = np.bincount(item[known], part[known])
    return float(variance + np.square(moved) @ vectors[: len(moved), 1, 0])
