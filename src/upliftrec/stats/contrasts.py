"""Compare the arms of a randomised test, from each user's totals.

A few users often give much of the outcome, and then an arm's own variance misleads: it is small
just when those users fell in the other arm. So extreme users are capped, blind to their arm, and a
difference must stand out both by each arm's own variance (Welch) and by a pooled one (a
quasi-Poisson score test). Intervals hold the ratios that this test does not reject.
"""

import math
from typing import NamedTuple

import numpy as np

from upliftrec._native.arrays import Floats, Ints
from upliftrec.stats.lift import Lift

_TOP, _FENCE = 0.01, 3
_WIDEST = 30.0  # The log of a ratio that stands for no bound.
UNEVEN_LEVEL = 0.001
"""For `uneven`. A false alarm costs a whole test, and a real fault is seldom subtle."""


def ceiling(values: Floats) -> float:
    """Three times the 99th percentile of the values above 0, which is never the largest of them.

    >>> ceiling(np.array([0, 0, 1, 2, 4, 5000]))
    12.0
    """
    positive = values[values > 0]
    if len(positive) < 2:
        return math.inf
    place = len(positive) - 1 - math.ceil(_TOP * len(positive))
    return _FENCE * float(np.partition(positive, place)[place])


def capped(values: Floats) -> Floats:
    return np.minimum(values, ceiling(values))


class Rate(NamedTuple):
    """One arm's outcome for each unit of exposure."""

    users: int
    value: float
    variance: float
    """Of one user's part in it, so that its own is this over `users`."""
    freedom: float
    """How many users that variance rests on, in effect. With heavy tails they are few."""


def arm_rates(
    arm: Ints, outcome: Floats, exposure: Floats | None = None, earlier: Floats | None = None
) -> list[Rate]:
    """The rate of each arm, per user or per `exposure`. Arms are 0, 1, ... with two users or more.

    `earlier` is users by figures from before they entered the test. What it predicts is taken out
    of the comparison, as in CUPED (Deng et al. 2013), but as a ratio, so that no rate is negative.
    """
    if exposure is None:
        outcome, exposure = capped(outcome), np.ones(len(arm))
    else:  # An extreme user keeps their rate, and loses weight.
        weight = np.minimum(
            *(np.where(x > 0, capped(x) / (x + 1e-300), 1) for x in (outcome, exposure))
        )
        outcome, exposure = weight * outcome, weight * exposure
    users = np.bincount(arm)
    if earlier is not None and outcome.any():
        adjusted = exposure + _predicted(
            outcome * exposure.sum() / outcome.sum() - exposure, earlier
        )
        if (np.bincount(arm, adjusted) > np.bincount(arm, exposure) / 4).all():
            exposure = adjusted
    total = np.bincount(arm, exposure)
    value = np.bincount(arm, outcome) / total
    squares = (outcome - value[arm] * exposure) ** 2
    spread = np.bincount(arm, squares)
    variance = spread / (users - 1) / (total / users) ** 2
    evenness = np.bincount(arm, (squares / (spread[arm] + 1e-300)) ** 2)
    freedom = 1 / np.maximum(evenness, 1 / (users - 1))
    return list(map(Rate, *(x.tolist() for x in (users, value, variance, freedom))))


def _predicted(values: Floats, earlier: Floats) -> Floats:
    """The least-squares fit about its mean, or none of it where users are too few to fit it."""
    if len(values) < 10 * (1 + earlier.shape[1]):
        return np.zeros(len(values))
    figures = np.column_stack([capped(x) for x in earlier.T])
    figures = (figures - figures.mean(0)) / (figures.std(0) + 1e-300)
    return figures @ np.linalg.lstsq(figures, values, 1e-8)[0]


class Contrast(NamedTuple):
    """An arm against the control."""

    treated: Rate
    control: Rate

    @property
    def log_ratio(self) -> float:
        logs = [math.log(x.value) if x.value else -1e9 for x in self]
        return min(max(logs[0] - logs[1], -_WIDEST), _WIDEST)

    @property
    def p_value(self) -> float:
        """Of the two-sided test that the rates are equal."""
        from scipy.special import stdtr

        return float(2 * stdtr(self._freedom, -abs(self._z(0.0))))

    def lift(self, level: float = 0.05) -> Lift:
        """With the interval that misses the truth with the chance `level`."""
        return Lift(*map(math.expm1, (self.log_ratio, *self.bounds(level))))

    def bounds(self, level: float) -> tuple[float, float]:
        """Of the log of the ratio."""
        from scipy.optimize import brentq
        from scipy.special import stdtrit

        critical = float(stdtrit(self._freedom, 1 - level / 2))

        def bound(sign: int) -> float:
            def beyond(log_ratio: float) -> float:
                return -sign * self._z(log_ratio) - critical

            end = sign * _WIDEST
            return end if beyond(end) <= 0 else brentq(beyond, self.log_ratio, end)

        return bound(-1), bound(1)

    @property
    def _freedom(self) -> float:
        """Satterthwaite's."""
        parts = np.array([x.variance / x.users for x in self])
        parts = parts / parts.sum() if parts.any() else np.full(2, 0.5)
        return float(1 / (parts**2 / [x.freedom for x in self]).sum())

    def _z(self, log_ratio: float) -> float:
        """How many standard errors the data lie above this ratio."""
        new, old = self
        if not new.value and not old.value:
            return 0.0
        ratio = math.exp(log_ratio)
        own = new.variance / new.users + ratio**2 * old.variance / old.users
        seen = [x for x in self if x.value]
        dispersion = sum(x.users * x.variance / x.value for x in seen) / sum(x.users for x in seen)
        usual = (new.users * new.value + old.users * old.value) / (ratio * new.users + old.users)
        pooled = dispersion * usual * ratio * (1 / new.users + ratio / old.users)
        least = (1e-9 * (new.value + ratio * old.value)) ** 2
        return (new.value - ratio * old.value) / math.sqrt(max(own, pooled, least))


def uneven(sizes: Ints, planned: Floats) -> float:
    """The p-value of the chi-squared test that arms have their `planned` parts of the users."""
    from scipy.special import chdtrc

    expected = planned * sizes.sum()
    return float(chdtrc(len(sizes) - 1, ((sizes - expected) ** 2 / expected).sum()))
