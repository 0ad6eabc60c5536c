"""What the pool of samples says of a fitted `mtef` or `adrf` model."""

from dataclasses import replace

import numpy as np

from upliftrec._native.arrays import Floats
from upliftrec.methods.protocol import SHARES
from upliftrec.paper.method import PaperMethod
from upliftrec.paper.propensity import discretize
from upliftrec.stats.calibration import Calibration

_HELD_OUT, _MOST_HELD_OUT = 0.2, 2000


def plain_sums(method: PaperMethod) -> tuple[Floats, Floats]:
    """Groups by `SHARES`: the samples in that share's bin, and their outcomes, unweighted."""
    pool, at = method.pool, discretize(SHARES, method.pool.bins)
    n_groups, width = pool.bin.shape[1], pool.bins + 1
    cell = (np.arange(n_groups) * width + pool.bin).ravel()
    counts, outcomes = (
        np.bincount(cell, x.ravel(), n_groups * width).reshape(-1, width)[:, at].astype(float)
        for x in (pool.bin > 0, pool.outcome)
    )
    return counts, outcomes


def held_out_calibration(method: PaperMethod, seed: int) -> Calibration | None:
    """Predict some users' samples from their nearest samples among the other users."""
    pool = method.pool
    user = np.unique(pool.user, return_inverse=True)[1]
    share = min(_HELD_OUT, _MOST_HELD_OUT / len(user))
    held = (np.random.default_rng(seed).random(user.max() + 1) < share)[user]
    if held.all() or not held.any():
        return None
    tables = ("vectors", "bin", "outcome", "weight", "user")
    rest = replace(pool, **{name: getattr(pool, name)[~held] for name in tables})
    curves = rest.curves(pool.vectors[held], method.settings.neighbors)
    sample, group = np.nonzero(pool.bin[held])
    cell = sample, group, pool.bin[held][sample, group]
    known = curves.size[cell] > 0
    outcome = pool.outcome[held][sample, group]
    return Calibration.of(curves.ctr[cell][known], outcome[known], user[held][sample][known])


def clipped(method: PaperMethod) -> float | None:
    """The fraction of propensities raised to the floor. None if no weights are used."""
    settings, weight = method.settings, method.pool.weight[method.pool.bin > 0]
    if not settings.debias or not len(weight):
        return None
    return float(np.mean(weight >= settings.propensity_floor**-settings.debias * (1 - 1e-9)))


def effective_share(method: PaperMethod) -> float:
    """What the weighted samples of each group and bin are worth, as a fraction of their number."""
    worth = method.pool.overall().size.sum(dtype=float)
    return float(worth / max(np.count_nonzero(method.pool.bin), 1))
