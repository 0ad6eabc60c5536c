"""Relative changes in a rate, with errors clustered by user, and the users that a test needs."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from upliftrec._native.arrays import Bools, Floats
from upliftrec.errors import require

_Z, _Z_POWER = 1.959964, 0.841621  # Two-sided at 5%, and 80% power.


@dataclass(frozen=True)
class Lift:
    """A relative change, where 0.05 is 5% more, and its 95% interval."""

    value: float
    low: float
    high: float

    @classmethod
    def from_log(cls, log_ratio: float, error: float, critical: float = _Z) -> Self:
        """From the log of a ratio, and its standard error."""
        bounds = log_ratio + critical * error * np.array([0, -1, 1])
        return cls(*np.expm1(bounds.clip(-30, 30)).tolist())

    def __str__(self) -> str:
        """
        >>> print(Lift(0.052, -0.01, 0.12))
        +5.2% (95% interval -1.0% to +12.0%)
        """
        return f"{self.value:+.1%} (95% interval {self.low:+.1%} to {self.high:+.1%})"

    def check(self) -> None:
        require(-1 <= self.low <= self.value <= self.high < math.inf, "interval")


def user_spread(outcome: Floats, exposure: Floats) -> float:
    """n times the squared relative error of `sum(outcome) / sum(exposure)` over n users.

    >>> user_spread(np.array([1.0, 3.0]), np.array([5.0, 5.0]))
    0.5
    """
    if len(outcome) < 2 or not outcome.any():
        return math.inf
    return float(np.var(outcome / outcome.mean() - exposure / exposure.mean(), ddof=1))


def observed_lift(
    outcome: Floats, exposure: Floats, treated: Bools, control: Bools
) -> tuple[Lift, float]:
    """The lift in `sum(outcome) / sum(exposure)` between two sets of users, and its p-value.

    It is Welch's test on the log of the ratio. Each set needs two users and some outcome.
    """
    from scipy.special import stdtr, stdtrit

    rates, variances, sizes = np.array(
        [
            (outcome[x].sum() / exposure[x].sum(), user_spread(outcome[x], exposure[x]), x.sum())
            for x in (treated, control)
        ]
    ).T
    variances = np.maximum(variances / sizes, 1e-24)
    freedom = variances.sum() ** 2 / (variances**2 / (sizes - 1)).sum()
    change, error = math.log(rates[0] / rates[1]), math.sqrt(variances.sum())
    p_value = float(2 * stdtr(freedom, -abs(change) / error))
    return Lift.from_log(change, error, stdtrit(freedom, 0.975)), p_value


def users_needed(spread: float, lift: float, arms: int = 2, critical: float = _Z) -> int | None:
    """Users in all equal arms together, for `lift` to pass `critical` errors four times in five.

    >>> users_needed(1.0, 0.1)
    3500
    """
    if not 0 < spread < math.inf or lift <= 0:
        return None
    count = arms * max(2 * spread * ((critical + _Z_POWER) / math.log1p(lift)) ** 2, 50)
    step = 10 ** (int(math.log10(count)) - 1)  # Two figures are all that the inputs can bear.
    return math.ceil(count / step) * step


def lift_found(spread: float, users: float, arms: int, critical: float) -> float:
    """The lift for which `users_needed` are `users`.

    >>> round(lift_found(1.0, 3500, 2, 1.96), 2)
    0.1
    """
    return math.expm1(min((critical + _Z_POWER) * math.sqrt(2 * spread * arms / users), 30))
