"""Predict what some lists gain over others, by putting both through the click model.

The interval carries the errors of the model's coefficients and of the choice of users. It then
widens to hold the same interval under each other reading that the log cannot rule out.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from upliftrec._native.arrays import Bools, Floats, Ints
from upliftrec.data.impressions import Impressions
from upliftrec.data.lists import NO_ITEM
from upliftrec.data.ragged import offsets
from upliftrec.dose import history, totals
from upliftrec.dose.clicks import ClickModel
from upliftrec.dose.layout import Weights
from upliftrec.dose.preferences.scoring import predict
from upliftrec.dose.rows import SlateRows
from upliftrec.dose.showings import counts_of
from upliftrec.dose.slates import SlateDefinition
from upliftrec.dose.state import Shared, UserStates
from upliftrec.dose.support import nearest_knot
from upliftrec.dose.terms.past import RecentShare
from upliftrec.dose.terms.place import Position
from upliftrec.dose.terms.share import KNOTS, STEPS, Share
from upliftrec.methods.change import Comparison
from upliftrec.stats.lift import Lift


@dataclass(frozen=True)
class Forecast:
    gain: Lift
    checks: dict[str, Lift]
    """The gain by each fit of the curves."""
    borrowed: float
    """The fraction of users whose candidates were valued from their order alone."""
    unsupported: float
    """The fraction of slots, in either list, at a larger share than the log supports."""

    @classmethod
    def mean(cls, parts: Sequence[Self], sizes: Sequence[float]) -> Self:
        """Of lists on several surfaces, by their clicks. Errors are taken to go together."""
        if len(parts) == 1:
            return parts[0]
        figures = [
            (x.gain.value, x.gain.low, x.gain.high, x.borrowed, x.unsupported) for x in parts
        ]
        *gain, borrowed, unsupported = np.average(figures, 0, sizes).tolist()
        return cls(Lift(*gain), {}, borrowed, unsupported)


class _Reading(NamedTuple):
    """One way to read the log."""

    value: Floats
    """For each slot, the log of its weight before its share."""
    curves: Floats
    cascade: bool = False
    """Whether items compete as they do for someone who reads down and stops at a click."""
    later: float = totals.LASTING
    """How much of the cost to later slates is saved."""
    unbored: float = 0.0
    """How much later lists gain from a change in boredom, as a part of `later_cost`."""
    on_odds: float = 0.5
    """From 0 if the curves multiply a click's chance, to 1 if its odds. A log can hardly tell."""
    direct: bool = False
    """Whether clicks follow the weights as they did in the log, and not as competition implies."""


class _Gain(NamedTuple):
    """The log of the ratio of clicks, and its derivatives."""

    value: float
    by_slot: Floats
    by_list: Floats
    """By the log of each slot's weight, and of each list's clicks."""
    by_elasticity: Floats


def forecast(shared: Shared, people: UserStates, lists: Comparison) -> Forecast:
    """`people` has a row for each of the users of `lists`."""
    model = shared.clicks
    slots = _Slots(shared, people, lists)
    borrowed = float((~slots.scored_users).mean()) if lists.ranked and not lists.valued else 0.0
    if not slots.differ:
        return Forecast(Lift(0.0, 0.0, 0.0), {}, borrowed, slots.unsupported)

    remembered = model.spec.log_weight(slots.rows, model.memory.weights if model.memory else {})
    on_the_page = model.spec.log_weight(slots.rows, model.page_weights)
    value, *other_values = (x + remembered + on_the_page for x in slots.values())
    acted = _Reading(value, model.curves.acted_on)
    fits = {
        name: acted._replace(curves=level_with(model, x))
        for name, x in model.curves.estimates.items()
    }
    error = slots.error(slots.gain(acted))
    checks = {name: Lift.from_log(slots.gain(x).value, error) for name, x in fits.items()}
    readings = [acted, *(acted._replace(value=x) for x in other_values)]
    if model.totals is not None and slots.scored_users.mean() > 0.5:
        # The log has shown directly how clicks follow such lists, whatever the curves' size.
        readings.insert(0, acted._replace(direct=True))
    else:
        level = acted._replace(curves=_level_beyond_support(model), on_odds=1.0)
        readings += [acted._replace(cascade=True), *fits.values(), level]
        readings += [
            x._replace(on_odds=form)
            for x in readings[: 1 + len(other_values)]
            for form in (0.0, 1.0)
        ]
    if slots.later_cost.any():
        readings.append(readings[0]._replace(unbored=totals.LASTING))
    if model.totals is not None and model.totals.later.any():
        readings += [readings[0]._replace(later=part) for part in (0.0, 1.0)]
    lifts = [Lift.from_log(x.value, slots.error(x)) for x in map(slots.gain, readings)]
    whole = Lift(lifts[0].value, min(x.low for x in lifts), max(x.high for x in lifts))
    return Forecast(whole, checks, borrowed, slots.unsupported)


def level_with(model: ClickModel, curves: Floats) -> Floats:
    """Levels were fitted at the shares in the log, so other curves must agree there."""
    return model.curves.acted_on + _centred(model, curves - model.curves.acted_on)


def _level_beyond_support(model: ClickModel) -> Floats:
    """The curves acted on, if they went no further than the largest supported share."""
    curves = model.curves.acted_on.copy()
    table, highest = curves[:-1] @ model.curves.knots.T, np.maximum(model.support.highest, 1)
    curves[:-1, :KNOTS] += (
        np.take_along_axis(table, np.minimum(np.arange(KNOTS), highest[:, None]), 1) - table
    )
    return curves


def _centred(model: ClickModel, curves: Floats) -> Floats:
    """Less their mean over the log's shares. There may be a further axis."""
    mix = model.support.mix
    mean = np.einsum("cw,cw...->c...", np.vstack([mix, mix.mean(0)]) @ model.curves.knots, curves)
    return (
        curves
        - (np.arange(curves.shape[1]) < KNOTS).reshape(-1, *[1] * (curves.ndim - 2)) * mean[:, None]
    )


class _Slots:
    """Every slot of the lists before, and then of those after, as a log with a slate for each."""

    def __init__(self, shared: Shared, people: UserStates, lists: Comparison) -> None:
        self.shared, self.people, self.lists, self.model = shared, people, lists, shared.clicks
        model, pool = self.model, lists.pool
        served = (lists.before != NO_ITEM).any(1) & (lists.after != NO_ITEM).any(1)
        both = np.vstack([lists.before[served], lists.after[served]])
        self.slate, rank = np.nonzero(both != NO_ITEM)
        self.row, self.n_users = both[self.slate, rank], int(served.sum())
        self.user = np.tile(np.flatnonzero(served), 2)[self.slate]
        name = np.arange(len(pool.item)) if lists.ranked else pool.item
        self.differ = bool(np.subtract(*np.split(np.append(name, NO_ITEM)[both], 2)).any())

        self.scored_users: Bools = np.zeros(len(lists.users), bool)
        if model.ranker is not None and lists.ranked and not lists.valued:
            self.scored_users = model.score.recognises(pool)
        self.rank = rank
        first = next((x.first for x in model.terms if isinstance(x, Position)), 0)
        log = Impressions(
            offsets((both != NO_ITEM).sum(1)), self.row.astype(np.int32),
            np.zeros(len(rank), np.float32), len(pool.item), slate=np.zeros(len(rank), np.int32),
            position=(rank + first).astype(np.int32), score=pool.score[self.row],
        )  # fmt: skip
        whole, facets = SlateDefinition("slate_id", 0, 0.0), pool.facets
        facets = None if facets is None else facets[:, : len(shared.catalog.facet_names)]
        self.rows = SlateRows.of(log, lists.groups(shared.group), whole, model.n_categories, facets)
        if people.history is not None:
            past = people.history[:, : len(history.FEATURES)]
            past = np.pad(past, ((0, 0), (0, 0), (0, 1)))
            user = self.rows.slates.per_entry(self.user)
            self.rows = self.rows.having(past=past[user, :, self.rows.category])
        memory, each = model.memory, np.arange(len(lists.users))
        if memory is not None and people.traces is not None:
            recent = memory.clock.features(people.traces, each, lists.plan.at)
            recent = np.pad(recent, ((0, 0), (0, 0), (0, 1)))
            user = self.rows.slates.per_entry(self.user)
            self.rows = self.rows.having(recency=recent[user, :, self.rows.category].T)
        if people.showings is not None:
            self.rows = self.rows.having(showings=counts_of(people.showings, each, pool)[self.row])

    @property
    def unsupported(self) -> float:
        highest = np.append(np.maximum(self.model.support.highest, 1), STEPS)
        beyond = nearest_knot(self.rows.slates.share) > highest[self.rows.category]
        return float(beyond @ self.rows.slates.portion / max(len(self.row), 1))

    @cached_property
    def later_cost(self) -> Floats:
        """For each list, the log of what its boredom costs later ones. See `Memory.long_run`."""
        memory, name = self.model.memory, RecentShare.name
        weights = {name: memory.weights[name]} if memory and name in memory.weights else {}
        cost = self.model.spec.log_weight(self.rows, weights)
        return np.bincount(self.slate, cost) / np.bincount(self.slate)

    def values(self) -> list[Floats]:
        """The log of each slot's weight before its share: the likeliest, then any others."""
        shared, lists, model, pool = self.shared, self.lists, self.model, self.lists.pool
        place = {k: x for k, x in model.place.weights.items() if k == Position.name}
        position = model.spec.log_weight(self.rows, place)
        if lists.valued:
            return [np.log(pool.score[self.row] + 1e-300) + position]
        own = self._own
        if lists.ranked:
            borrowed = self._borrowed
            # The ranker's order may add nothing to what we know, or be all that we take it for.
            values = [(own + borrowed) / 2, own, borrowed]
        else:
            held_out = shared.validation and shared.validation.calibration
            values = [own * (held_out.slope if held_out else 1), own]
        values = [x[self.row] + position for x in values]
        if lists.ranked and place and model.ranker is None:
            # Or all that the log shows of position may be the ranker's skill.
            depth = np.log(self.row - pool.indptr[self.user] + 1)
            shown = np.log(self.rank + 1.0)
            slope = np.polyfit(shown, position, 1)[0] if np.ptp(shown) else 0.0
            values.append(borrowed[pool.indptr[self.user]] + min(slope, 0) * depth)
        if model.ranker is None or not self.scored_users.any():
            return values
        values = values[:1] if self.scored_users.all() else values
        theirs, known = (
            model.spec.log_weight(self.rows, model.ranker.weights),
            self.scored_users[self.user],
        )
        if shared.missed.acts:
            at = shared.freshness.latest if lists.plan.at is None else lists.plan.at
            theirs += shared.missed.shift(pool.item[self.row], at)
        theirs += values[0][known].mean() - theirs[known].mean()
        return [np.where(known, theirs, x) for x in values]

    def gain(self, reading: _Reading) -> _Gain:
        model, fitted = self.model, self.model.totals
        value = np.exp(reading.value - reading.value.max())
        share = model.spec.log_weight(self.rows, {Share.name: reading.curves.ravel()})
        weight = value * np.exp(self._on_odds(share.clip(-30, 30), reading.on_odds))
        total = np.bincount(self.slate, weight) + 1e-300
        slope: Floats = np.ones(len(total))
        clicks, moved = total, np.zeros((self.n_users, 2))
        if fitted is not None:
            clicks, slope = self._compete(fitted, total, reading.cascade)
            if reading.direct:
                items = np.log(np.bincount(self.slate, value) + 1e-300)
                before, after = np.split(np.column_stack([items, np.log(total) - items]), 2)
                start, moved = clicks[: self.n_users], after - before
                clicks = np.r_[start, start * np.exp(moved @ fitted.elasticity)]
            clicks = clicks * np.exp(
                (fitted.crowding + reading.later * fitted.later[0])[self._crowding_level(fitted)]
            )
        clicks = clicks * np.exp(reading.unbored * slope * self.later_cost)
        before, after = np.split(clicks, 2)
        by_list = np.r_[-before / before.sum(), after / after.sum()]
        by_slot = (by_list * slope / total)[self.slate] * weight
        gain = float(np.log(after.sum() / before.sum()))
        return _Gain(gain, by_slot, by_list, after @ moved / after.sum())

    def _on_odds(self, share: Floats, part: float) -> Floats:
        """The share's effect on each slot. On odds it is less for an item that is likely anyway.

        Both forms agree, in level and in slope, at the log's usual rate and share.
        """
        model, lists, support = self.model, self.lists, self.model.support
        if lists.valued or not self.shared.response.bounded or model.is_flat:
            return share
        usual = (
            np.vdot(model.curves.acted_on[:-1] @ model.curves.knots.T, support.rows)
            / support.rows.sum()
        )
        rate = min(support.outcome.sum() / support.rows.sum() / model.typical, 0.9)
        chance = np.minimum(self.rates * np.exp(usual), 0.99)
        factor = np.exp((share - usual) / (1 - rate))
        on_odds = usual + np.log(factor / (1 - chance + chance * factor))
        return np.where(self.scored_users[self.user], share, share + part * (on_odds - share))

    @cached_property
    def rates(self) -> Floats:
        """Each slot's predicted rate before its share: by its rank, if a ranker chose it."""
        return np.exp((self._borrowed if self.lists.ranked else self._own)[self.row])

    @cached_property
    def _own(self) -> Floats:
        shared, pool, users = self.shared, self.lists.pool, np.arange(len(self.lists.users))
        group = shared.whole_group(pool.categories.n_categories)
        return np.log(predict(shared.response, self.people.response, users, pool, group))

    @cached_property
    def _borrowed(self) -> Floats:
        users = np.arange(len(self.lists.users))
        return np.log(self.shared.borrowed(self.people, users, self.lists.pool))

    def _compete(
        self, fitted: totals.Totals, total: Floats, cascade: bool
    ) -> tuple[Floats, Floats]:
        """Each list's clicks and their elasticity, scaled to give the log's usual clicks."""
        if not fitted.competition * fitted.clicks:
            return total, np.ones(len(total))

        def saturate(x: Floats) -> Floats:
            return -np.expm1(-x) if cascade else x / (1 + x)

        usual = (
            total[: self.n_users] * fitted.length / np.diff(self.rows.log.indptr)[: self.n_users]
        )
        target, scale = min(fitted.competition * fitted.clicks, 0.95), 1 / usual.mean()
        for _ in range(50):
            scale *= target / saturate(scale * usual).mean()
        x = scale * total + 1e-12
        return saturate(x), np.log(saturate(1.001 * x) / saturate(x)) / np.log(1.001)

    def _crowding_level(self, fitted: totals.Totals) -> Ints:
        return fitted.level(totals.largest(self.rows), np.diff(self.rows.log.indptr))

    def error(self, gain: _Gain) -> float:
        model, fitted = self.model, self.model.totals
        errors = [
            np.add(*np.split(gain.by_list, 2)),  # The choice of users.
            self._along({Share.name: _centred(model, model.curves.root)}, gain.by_slot),
        ]
        if model.ranker is not None:
            errors.append(
                self._along(model.ranker.root, gain.by_slot * self.scored_users[self.user])
            )
        for part in (x for x in (model.memory, model.page) if x is not None):
            errors += [self._along({x: part.root[x]}, gain.by_slot) for x in part.weights]
        if fitted is not None:
            errors.append(gain.by_elasticity @ fitted.elasticity_root)
            levels = np.column_stack([fitted.root * fitted.crowding.any(), fitted.later[1]])
            errors.append(gain.by_list @ levels[self._crowding_level(fitted)])
        return float(np.linalg.norm(np.concatenate(errors)))

    def _along(self, root: Weights, part: Floats) -> Floats:
        """The change in the gain along each of the terms' k errors."""
        slates = self.rows.slates
        spec = self.model.spec.where(lambda term: term.name in root)
        by_entry, gradient = slates.per_entry(part) * slates.portion, np.zeros(spec.size)
        for column in spec.columns(self.rows):
            at, x = (slates.per_entry(y) if isinstance(y, np.ndarray) else y for y in column)
            gradient += np.bincount(np.broadcast_to(at, by_entry.shape), by_entry * x, spec.size)
        along = (
            gradient[spec.spans[name]] @ x.reshape(-1, x.shape[-1]) for name, x in root.items()
        )
        return sum(along, np.zeros(1))
