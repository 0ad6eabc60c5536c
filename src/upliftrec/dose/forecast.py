"""Predict what some lists gain over others, with every error that the model knows of.

Lists are valued by posterior means and not by the curves that chose them, which is what keeps the
luck of a noisy estimate from counting as a gain.
"""

from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from upliftrec._native.arrays import Floats, Ints
from upliftrec.data.catalog import Catalog
from upliftrec.data.lists import NO_ITEM, shares_of
from upliftrec.data.ragged import Ragged
from upliftrec.dose.curves import Curves
from upliftrec.dose.diagnostics import Forecast, Validation
from upliftrec.dose.forecast_values import worth_of
from upliftrec.dose.method import Dose
from upliftrec.dose.preferences.users import LEVEL, VARIANCE
from upliftrec.dose.tally import usual_mix
from upliftrec.methods.change import Change, Comparison, as_candidates
from upliftrec.ranking.knots import KNOTS, STEPS
from upliftrec.ranking.plan import Plan
from upliftrec.stats.lift import Lift

# A log can hardly tell whether effects multiply a click's chance or its odds, yet the best items
# gain less under the second. Forecasts stand halfway between, give or take this much of the way.
_FORM_ERROR = 0.35
# For all that the model leaves out, which more data does not shrink: a part of the gain, and of
# the worth of the slots that are replaced.
_OF_GAIN, _OF_REPLACED = 0.1, 0.04


def own_lists(dose: Dose, users: Ints, catalog: Catalog, exclude: Ragged, plan: Plan) -> Comparison:
    """What `recommend` gives, beside the backend's own top n."""
    if dose.backend is None:
        return Comparison.recommended(dose, users, catalog, exclude, plan)
    every = Plan(max(plan.n, dose.shared.settings.candidates), strength=0.0)
    pool = as_candidates(dose.recommend(users, catalog, exclude, every), catalog)
    return Comparison.reranked(dose, users, pool, replace(plan, score_kind="rank"))


def forecast(dose: Dose, trials: Validation, lists: Comparison) -> Forecast:
    shared, curves = dose.shared, dose.shared.curves
    people = dose.people.take(lists.users)
    change = Change.of(lists, shared.group, people.share, people.response.interest[:, LEVEL])
    borrowed = lists.ranked and not lists.valued
    slots = _Slots.of(dose, trials, lists)
    value, rivals = worth_of(dose, trials.slant, lists)
    unchanged = Forecast(Lift(0.0, 0.0, 0.0), {}, change, borrowed, slots.unsupported(curves))
    before, after = slots.split(lists.pool.item[slots.row])
    if not change.mean_replaced and np.array_equal(before, after):
        return unchanged

    # A check that fired has cut the curves acted on, and the plain estimate is not to be believed.
    suspect = not curves.randomised and any(check.fired for check in curves.checks.values())
    centre = curves.average if suspect else curves.ungated
    worth = slots.worth(value, curves, centre)
    if not all(side.any() for side in slots.split(worth)):
        return unchanged
    gain, part = slots.log_ratio(worth), slots.parts(worth)
    variance = _noise(dose, lists, slots, part) + (_OF_GAIN * gain) ** 2
    variance += (_OF_REPLACED * change.mean_replaced / change.n) ** 2
    others = [slots.worth(rival, curves, centre) for rival in rivals]
    others.append(slots.worth(value, curves, centre, 0.5 + _FORM_ERROR))
    variance += sum((slots.log_ratio(other) - gain) ** 2 for other in others)

    slope = slots.slope(part, curves)
    checks = {
        name: Lift.from_log(
            slots.log_ratio(slots.worth(value, curves, x.multiple * x.curves)),
            np.sqrt(variance + (x.error * np.vdot(slope, x.curves)) ** 2),
        )
        for name, x in trials.replicas.items()
    }
    variance += np.square(np.tensordot(slope, curves.root, 2)).sum()
    return replace(unchanged, gain=Lift.from_log(gain, np.sqrt(variance)), checks=checks)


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
    usual_rate: float | None
    """As in `CalibrationSlopes`, where values are chances of a click."""

    @classmethod
    def of(cls, dose: Dose, trials: Validation, lists: Comparison) -> Self:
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
        are_chances = dose.shared.response.bounded and not lists.valued
        usual = min(max(trials.slant.usual_rate, 1e-6), 0.9) if are_chances else None
        return cls(n_before, user, row, kind[user], place, groups, cell, at - knot, usual)

    def split(self, values: Floats | Ints) -> list[Floats]:
        return np.split(values, [self.n_before])

    def unsupported(self, curves: Curves) -> float:
        """The fraction of slots, in either list, at a larger share than the log supports."""
        group, knot = np.divmod(self.cell, KNOTS)
        beyond = (
            np.rint(knot + self.onward) > np.append(np.maximum(curves.highest, 1), STEPS)[group]
        )
        return float(beyond @ self.by_group(np.ones(len(self.row))) / max(len(self.row), 1))

    def worth(self, value: Floats, curves: Curves, truth: Floats, on_odds: float = 0.5) -> Floats:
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
        effect, value = effect.clip(-20, 20), value[self.row]
        if self.usual_rate is None:
            return value * self.place * np.exp(effect)

        # Both forms agree with the fit, in level and in slope, at the log's usual rate and dose.
        usual, dose = (
            self.usual_rate,
            np.exp(np.vdot(curves.average, curves.rows) / curves.rows.sum().clip(1)),
        )
        value = value.clip(1e-12, 0.99)
        product = usual * (_odds(value) / _odds(usual)) ** (1 - usual) * np.exp(effect)
        odds = _odds(value * dose) * (np.exp(effect) / dose) ** (1 / (1 - usual * dose))
        return self.place * product ** (1 - on_odds) * (odds / (1 + odds)) ** on_odds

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


def _odds(chance: Any) -> Any:
    return chance / (1 - chance)


def _noise(dose: Dose, lists: Comparison, slots: _Slots, part: Floats) -> float:
    """The variance due to the choice of users, and to errors in their levels and in items."""
    n_users, n_groups = len(lists.users), dose.shared.n_groups
    variance = np.square(np.bincount(slots.user, part)).sum()
    if lists.valued:
        return float(variance)
    group = np.minimum(slots.groups.values, n_groups - 1)
    cell = slots.user[slots.groups.rows] * n_groups + group
    moved = np.bincount(cell, slots.by_group(part), n_users * n_groups)
    variance += np.square(moved) @ dose.people.response.interest[lists.users, VARIANCE].ravel()
    vectors, item = dose.shared.response.vectors, lists.pool.item[slots.row]
    known = (item >= 0) & (item < len(vectors) - 1)
    moved = np.bincount(item[known], part[known])
    return float(variance + np.square(moved) @ vectors[: len(moved), 1, 0])
