"""What the pool of samples says of a fitted `mtef` or `adrf` model."""

from dataclasses import replace

import numpy as np

from upliftrec._native.arrays import Floats
from upliftrec.methods.diagnosis import Diagnosis, Finding
from upliftrec.methods.protocol import SHARES
from upliftrec.paper.adrf import Curves, Pool
from upliftrec.paper.propensity import discretize
from upliftrec.paper.settings import PaperSettings
from upliftrec.stats.calibration import Calibration

_HELD_OUT, _MOST_HELD_OUT = 0.2, 2000


def diagnosis(pool: Pool, curves: Curves, settings: PaperSettings, seed: int) -> Diagnosis:
    held_out = held_out_calibration(pool, settings, seed)
    calibrations = {"Held-out users": held_out} if held_out else {}
    return Diagnosis("samples", *plain_sums(pool), calibrations, _weights(pool, curves, settings))


def plain_sums(pool: Pool) -> tuple[Floats, Floats]:
    """Groups by `SHARES`: the samples in that share's bin, and their outcomes, unweighted."""
    at = discretize(SHARES, pool.bins)
    n_groups, width = pool.bin.shape[1], pool.bins + 1
    cell = (np.arange(n_groups) * width + pool.bin).ravel()
    counts, outcomes = (
        np.bincount(cell, x.ravel(), n_groups * width).reshape(-1, width)[:, at].astype(float)
        for x in (pool.bin > 0, pool.outcome)
    )
    return counts, outcomes


def held_out_calibration(pool: Pool, settings: PaperSettings, seed: int) -> Calibration | None:
    """Predict some users' samples from their nearest samples among the other users."""
    user = np.unique(pool.user, return_inverse=True)[1]
    share = min(_HELD_OUT, _MOST_HELD_OUT / len(user))
    held = (np.random.default_rng(seed).random(user.max() + 1) < share)[user]
    if held.all() or not held.any():
        return None
    tables = ("vectors", "bin", "outcome", "weight", "user")
    rest = replace(pool, **{name: getattr(pool, name)[~held] for name in tables})
    curves = rest.curves(pool.vectors[held], settings.neighbors)
    sample, group = np.nonzero(pool.bin[held])
    cell = sample, group, pool.bin[held][sample, group]
    known = curves.size[cell] > 0
    outcome = pool.outcome[held][sample, group]
    return Calibration.of(curves.ctr[cell][known], outcome[known], user[held][sample][known])


def clipped(pool: Pool, settings: PaperSettings) -> float | None:
    """The fraction of propensities raised to the floor. None if no weights are used."""
    weight = pool.weight[pool.bin > 0]
    if not settings.debias or not len(weight):
        return None
    return float(np.mean(weight >= settings.propensity_floor**-settings.debias * (1 - 1e-9)))


def effective_share(pool: Pool) -> float:
    """What the weighted samples of each group and bin are worth, as a fraction of their number."""
    worth = pool.overall().size.sum(dtype=float)
    return float(worth / max(np.count_nonzero(pool.bin), 1))


def _weights(pool: Pool, curves: Curves, settings: PaperSettings) -> tuple[Finding, ...]:
    sizes = curves.size[:-1][curves.size[:-1] > 0]
    typical = float(np.median(sizes)) if len(sizes) else 0.0
    text = (
        f"Weighting leaves the {len(pool.user):,} samples worth "
        f"{effective_share(pool):.0%} of their number. A typical point of one "
        f"user's curve rests on the equal of {typical:.0f}."
    )
    brief = f"A typical point of one user's curve rests on only {typical:.0f} samples."
    size = Finding("Effective sample size", "passed" if typical >= 30 else "caution", text, brief)
    name, floored = "Clipped propensities", clipped(pool, settings)
    if floored is None:
        return size, Finding(name, "not needed", "Samples are not weighted in this fit.")
    text = f"{floored:.1%} of propensities are at the floor of {settings.propensity_floor:g}."
    return size, Finding(name, "passed" if floored <= 0.05 else "caution", text)
