"""Relative changes in a rate, with errors clustered by user, and the users that a test needs."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from upliftrec._native.arrays import Floats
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
