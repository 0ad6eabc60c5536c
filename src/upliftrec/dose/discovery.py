"""Tilt `recommend` toward what a user was rarely shown, as far as that costs next to nothing.

Hints from exposure inherit the old ranker's blind spots, and the tilt offsets them.
"""

from collections.abc import Callable

import numpy as np

from upliftrec._native.arrays import Floats, Ints
from upliftrec.dose.preferences.interest import NO_BAND
from upliftrec.dose.state import UserStates

_RARE = 0.005
_POWERS = 0.025 * 0.8 ** np.arange(8)
BUDGET = 0.0007
"""The part of the predicted clicks that it may cost by default. The true cost is about three
times as much, since what a user was rarely shown is also predicted a little too well."""


def rarity(people: UserStates, users: Ints) -> Floats:
    """Users by groups: the log of the usual exposure over the user's, where it was a hint."""
    shown = np.log((people.share[-1] + _RARE) / (people.share[users] + _RARE))
    return shown * (people.response.band[users] != NO_BAND)


def affordable(clicks: Callable[[float], float]) -> float:
    """The largest power within the budget. `clicks` predicts those of the lists at some power."""
    least = (1 - BUDGET) * clicks(0.0)
    return next((float(power) for power in _POWERS if clicks(power) >= least), 0.0)
