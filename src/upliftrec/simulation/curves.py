"""The population's true click rate, by category and share."""

import numpy as np
import polars as pl

from upliftrec._native.arrays import Floats
from upliftrec.simulation import clicking
from upliftrec.simulation.truth import Truth

_SLOTS = np.arange(1, 11)
_SAMPLE = 2000, 200  # Users, and items per category.
_SAMPLE_WITH_RIVALS = 300, 30


def true_curves(truth: Truth, day: int) -> pl.DataFrame:
    """`ctr` is that of the top item in a slate of ten equally appealing ones.

    Its category holds the first slots, and each other slot has a category of its own.
    """
    s = truth.settings
    n_users, n_items = _SAMPLE if s.clicking == "independent" else _SAMPLE_WITH_RIVALS
    users, shares = np.arange(min(s.users, n_users)), _SLOTS / 10
    doses = [truth.log_dose(users, np.full((len(users), s.categories), x), 10) for x in shares]
    curves = []
    for c in range(s.categories):
        members = np.flatnonzero(truth.first == c)[:n_items]
        affinity = truth.affinity(users, np.tile(members, (len(users), 1)), day)
        others = affinity + doses[0][:, [c]]
        ctr = np.array(
            [
                _top_chance(truth, affinity + dose[:, [c]], others, k).mean(dtype=float)
                for k, dose in enumerate(doses, 1)
            ]
        )
        curve = {"category": f"c{c}", "share": shares, "ctr": ctr, "dose": ctr / ctr[0]}
        curves.append(pl.DataFrame(curve))
    return pl.concat(curves)


def _top_chance(truth: Truth, own: Floats, others: Floats, k: int) -> Floats:
    penalty = truth.monotony(np.array([[k / 10]]))
    if truth.settings.clicking == "independent":
        return truth.rate(own - penalty)
    appeal = np.where(k >= _SLOTS, own.reshape(-1, 1), others.reshape(-1, 1)) - penalty
    category = np.where(k >= _SLOTS, 0, _SLOTS)
    return clicking.chances(truth.settings, appeal, np.ones(10, bool), category)[:, 0]
