"""Tame heavy-tailed rewards, so that a fit learns the chance of any reward times a shrunk amount.

    log(amount) = item + user + residual

Items and users keep their empirical Bayes means. The residual is capped, and scaled down as far as
its tail is heavier than an exponential's. Mild rewards therefore pass almost unchanged.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from upliftrec._native.arrays import Floats, Ints
from upliftrec._native.blocks import Blocks
from upliftrec.data.catalog import Membership
from upliftrec.data.impressions import Impressions
from upliftrec.errors import require

_MILD = np.log(2)  # An exponential's log(1 + CV²), which for a lognormal is its σ².
# In standard deviations: the cap on a residual, and the cap while the tail is measured, which keeps
# one glitch from passing for a tail.
_CAP, _GLITCH = 2.5, 5.0
_SURE = 2.0  # Standard errors taken off a variance between items or users before it is believed.


class _Parts(NamedTuple):
    """The rows that have a reward, with its log taken apart."""

    rows: Ints
    item: Ints
    user: Ints
    expected: Floats
    residual: Floats


class _Spread(NamedTuple):
    """Sums for a one-way random-effects model of values that average zero."""

    size: float
    squares: float
    pairs: float
    """How many ordered pairs of values share a unit."""
    products: float
    squared_products: float

    @classmethod
    def of(cls, sums: Floats) -> "_Spread":
        """From `_power_sums` of whole units."""
        count, first, second, fourth = sums
        products = (first**2 - second).sum(), (second**2 - fourth).sum()
        return cls(count.sum(), second.sum(), count @ (count - 1), *products)

    @property
    def signal(self) -> float:
        """The variance between units over that within them. No single pair can establish one."""
        error = np.sqrt(2 * max(self.squared_products, 0))
        between = max(self.products - _SURE * error, 0) / max(self.pairs, 1)
        total = self.squares / max(self.size, 1)
        return float(between / max(total - between, 1e-3 * total, 1e-12))


@dataclass(frozen=True)
class Amounts:
    """What replaces each positive reward. Rows without one stay at zero."""

    levels: Floats
    """Each item's mean log-amount. The last is any unknown item's."""
    factors: Floats
    """Likewise, what gives back the part of the mean amount that shrinking took."""
    user_signal: float = 0.0
    """The variance of log-amounts between users over that within them."""
    cap: float = 0.0
    """The largest residual."""
    power: float = 1.0
    """The fraction of a residual that is kept."""

    @classmethod
    def of(cls, logs: Blocks[Impressions], groups: Membership) -> Self:
        """Learn from sums over `logs`, whose total reward `shrink` then keeps."""
        size = len(groups.set_of) + 1
        amounts = cls(np.zeros(size), np.ones(size))
        count, total = logs.sum(amounts._residual_sums)[:2].sum(1)
        if not count:
            return amounts
        amounts = replace(amounts, levels=amounts.levels + total / count)
        levels = amounts.levels + _item_effects(logs, groups, amounts._residuals)
        amounts = replace(amounts, levels=levels)
        amounts = replace(amounts, user_signal=logs.sum(amounts._user_spread).signal)

        deviation = float(np.sqrt(logs.sum(amounts._residual_sums)[2].sum() / count))
        first, second = logs.sum(partial(amounts._tail_sums, _GLITCH * deviation))
        tail = np.log(count * second / first**2)
        amounts = replace(amounts, cap=_CAP * deviation, power=float(_MILD / max(tail, _MILD)))

        # An item may owe its worth to rare large amounts, such as purchases among clicks.
        amounts = amounts._rescaled(logs)
        typical = logs.sum(amounts._kept_sum) / count
        regained = 1 + _item_effects(logs, groups, amounts._removed) / typical
        factors = amounts.factors * np.maximum(regained, 0.1)
        return replace(amounts, factors=factors)._rescaled(logs)

    def shrink(self, log: Impressions) -> Impressions:
        """`log` with shrunk rewards. It holds whole users, and items under the fit's codes."""
        parts, outcome = self._parts(log), log.outcome.copy()
        outcome[parts.rows] = np.exp(parts.expected) * self._kept(parts)
        return replace(log, outcome=outcome)

    def check(self) -> None:
        require(self.levels.ndim == 1 and self.factors.shape == self.levels.shape, "amounts")
        require(len(self.levels) and np.abs(self.levels).max() < 200, "amounts")
        require(np.isfinite(self.factors).all() and self.factors.min() > 0, "amounts")
        require(0 <= self.user_signal < np.inf and self.cap >= 0 and 0 < self.power <= 1, "amounts")

    def _parts(self, log: Impressions) -> _Parts:
        rows = np.flatnonzero(log.outcome > 0)
        item, user = np.minimum(log.item[rows], len(self.levels) - 1), log.user[rows]
        residual = np.log(log.outcome[rows], dtype=float) - self.levels[item]
        count, total = (np.bincount(user, x).astype(float) for x in (None, residual))
        own = _shrunk_means(count, total, self.user_signal)[user]
        return _Parts(rows, item, user, self.levels[item] + own, residual - own)

    def _kept(self, parts: _Parts) -> Floats:
        """Each shrunk amount over the expected one."""
        return self.factors[parts.item] * np.exp(self.power * np.minimum(parts.residual, self.cap))

    def _rescaled(self, logs: Blocks[Impressions]) -> Self:
        before, after = logs.sum(self._totals)
        return replace(self, factors=self.factors * before / after)

    def _totals(self, log: Impressions) -> Floats:
        return np.array([x.outcome.sum(dtype=float) for x in (log, self.shrink(log))])

    def _kept_sum(self, log: Impressions) -> float:
        return float(self._kept(self._parts(log)).sum())

    def _residuals(self, log: Impressions) -> tuple[Ints, Floats]:
        parts = self._parts(log)
        return parts.item, parts.residual

    def _removed(self, log: Impressions) -> tuple[Ints, Floats]:
        parts = self._parts(log)
        return parts.item, np.exp(parts.residual) - self._kept(parts)

    def _residual_sums(self, log: Impressions) -> Floats:
        return _power_sums(*self._residuals(log), len(self.levels))

    def _user_spread(self, log: Impressions) -> _Spread:
        parts = self._parts(log)
        return _Spread.of(_power_sums(parts.user, parts.residual, log.n_users))

    def _tail_sums(self, cap: float, log: Impressions) -> Floats:
        ratio = np.exp(np.minimum(self._parts(log).residual, cap))
        return np.array([ratio.sum(), ratio @ ratio])


def _item_effects(
    logs: Blocks[Impressions],
    groups: Membership,
    values: Callable[[Impressions], tuple[Ints, Floats]],
) -> Floats:
    """Shrunk means of `values`: by combination of categories, then of what is left by item."""
    effects = np.zeros(len(groups.set_of) + 1)
    for unit in (groups.set_of, np.arange(len(groups.set_of))):
        sums = logs.sum(partial(_unit_sums, values, effects, unit))
        means = _shrunk_means(sums[0], sums[1], _Spread.of(sums).signal)
        effects = effects + np.append(means[unit], 0)
    return effects


def _unit_sums(
    values: Callable[[Impressions], tuple[Ints, Floats]], effects: Floats, unit: Ints,
    log: Impressions,
) -> Floats:  # fmt: skip
    item, value = values(log)
    return _power_sums(unit[item], value - effects[item], int(unit.max()) + 1)


def _power_sums(unit: Ints, values: Floats, size: int) -> Floats:
    """4 by units: the sums of powers 0, 1, 2 and 4."""
    squares = values * values
    return np.array(
        [np.bincount(unit, x, size) for x in (None, values, squares, squares**2)], float
    )


def _shrunk_means(count: Floats, total: Floats, signal: float) -> Floats:
    return signal * total / (1 + signal * count)
