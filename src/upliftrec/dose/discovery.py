"""Tilt `recommend` toward what a user was rarely shown, as far as that costs next to nothing.

Hints from exposure inherit the old ranker's blind spots, and the tilt offsets them.
"""

from collections.abc import Callable

import numpy as np

from upliftrec._native.arrays import Floats, Ints
from upliftrec.data.catalog import Membership
from upliftrec.data.impressions import Impressions
from upliftrec.dose.preferences.interest import NO_BAND
from upliftrec.dose.preferences.scoring import row_means
from upliftrec.dose.preferences.users import EVIDENCE, LEVEL, PRECISION, VARIANCE, Users
from upliftrec.dose.state import UserStates
from upliftrec.stats.tails import critical_z

_RARE = 0.005
_UNSEEN_OVER_SEEN = 10  # A ranker also picks by taste, moods and trends, which quality leaves out.
_POWERS = 0.025 * 0.85 ** np.arange(10)
BUDGET = 0.003
"""The part of the clicks that it may cost by default."""


def rarity(people: UserStates, users: Ints) -> Floats:
    """Users by groups: the log of the usual exposure over the user's, where it was a hint."""
    shown = np.log((people.share[-1] + _RARE) / (people.share[users] + _RARE))
    return shown * (people.response.band[users] != NO_BAND)


def worst_bias(people: UserStates, log: Impressions, groups: Membership, quality: Floats) -> float:
    """A power of rarity by which true rates may fall short of those predicted for `log`'s users.

    What a user was rarely shown is predicted too well for two reasons, and a tilt toward it then
    costs many times what the predictions say. `quality` is each item's overall appeal.
    """
    rare = rarity(people, np.arange(log.n_users)).astype(float)
    each = np.arange(groups.n_categories, dtype=np.int32)
    by_row = row_means(rare, log.indptr, groups.take(log.item), each)
    shrunk = _shortfall(rare, people.response.take(np.arange(log.n_users)))
    return -shrunk - _UNSEEN_OVER_SEEN * _selection(by_row, quality[log.item], log)


def _shortfall(rare: Floats, users: Users) -> float:
    """The hints are shrunk, most of all in a small log. This is the upper 95% bound on how far."""
    level, variance, precision, evidence = (
        users.interest[:, x].astype(float) for x in (LEVEL, VARIANCE, PRECISION, EVIDENCE)
    )
    weight = precision * np.maximum(1 - precision * variance, 0) + 1e-9
    rare = rare - np.average(rare, 1, weight, keepdims=True)
    information = np.vdot(weight, rare**2) + 1
    score = np.vdot(rare, evidence - precision * level)
    return max(float(critical_z(0.05) / np.sqrt(information) - score / information), 0)


def _selection(rare: Floats, quality: Floats, log: Impressions) -> float:
    """A ranker shows only the best of what it rarely shows. This is how their quality rises."""
    rare = rare - (np.bincount(log.user, rare) / np.maximum(np.bincount(log.user), 1))[log.user]
    return max(float(rare @ quality / (rare @ rare + 1)), 0)


def affordable(clicks: Callable[[float], float]) -> float:
    """The largest power within the budget. `clicks` predicts those of the lists at some power."""
    least = (1 - BUDGET) * clicks(0.0)
    return next((float(power) for power in _POWERS if clicks(power) >= least), 0.0)
