"""The age curve: a Poisson regression on knots, with a random level for each item."""

from typing import NamedTuple, Self

import numpy as np

from upliftrec._native.arrays import Bools, Floats
from upliftrec.dose.freshness.model import KNOTS, NEW, AgeCurve, AgeScale
from upliftrec.dose.freshness_fit.tally import Tally
from upliftrec.stats.tails import chi_square_tail, critical_z

_ROUGHNESS = 0.5
"""The prior's spread for the change in the log-odds, and in their slope, as age grows e-fold."""
_SHAPES = 2
_SUPPORT = 0.005


def evidence(tally: Tally, is_new: Bools) -> float:
    """In standard errors, how clearly new items change with age, each against itself.

    It is a score test of a slope and a bend, with errors clustered by item.
    """
    observed, expected = tally.by_age[:, is_new].astype(float)
    if not observed.any():
        return 0.0
    expected *= (observed.sum(1) / np.maximum(expected.sum(1), 1e-30))[:, None]
    mass = expected.sum(0) / expected.sum()
    shapes = np.cos(np.pi * np.outer(mass.cumsum() - mass / 2, 1 + np.arange(_SHAPES)))
    # The much shown would otherwise leave the rest no say.
    scores = (observed - expected) @ shapes / np.sqrt(1 + observed.sum(1) / 30)[:, None]
    total = scores.sum(0)
    statistic = total @ np.linalg.solve(scores.T @ scores + 1e-6 * np.eye(_SHAPES), total)
    return critical_z(chi_square_tail(statistic, _SHAPES))


def _prior(step: float) -> Floats:
    """The precision of both curves. Each is smooth, and runs out level where nothing is known."""
    rises, bends = (np.diff(np.eye(KNOTS), order, axis=0) for order in (1, 2))
    smooth = (rises.T @ rises / step + bends.T @ bends / step**3) / _ROUGHNESS**2
    return np.kron(np.eye(2), smooth + np.eye(KNOTS) / KNOTS / 10**2)


class AgeFit(NamedTuple):
    curves: Floats
    """`OLD` and `NEW` by knots."""
    levels: Floats
    """Each followed item's log-odds, less those that its rows came with."""
    variance: float = 0.15
    """That of the items' true levels."""
    covariance: Floats = np.zeros((2 * KNOTS, 2 * KNOTS))
    clicks: Floats = np.zeros((2, KNOTS))

    def stepped(self, tally: Tally, is_new: Bools, scale: AgeScale, start: Floats) -> Self:
        """One Newton step. `start` holds the levels that the rows came with."""
        observed, expected = tally.by_age.astype(float) / tally.dispersion[:, None]
        # A row is its own rival, so it tells less than a free count would. Taking the curvature
        # halfway to the observed clicks keeps the first steps from overshooting.
        told = max(1 - tally.rivalry / max(tally.by_age[1].sum(), 1e-9), 0.5)
        sides = np.column_stack([~is_new, is_new])[:, :, None]
        gradient, curvature = (
            (sides * x[:, None]).reshape(len(x), -1)
            for x in (observed - expected, told * (observed + expected) / 2)
        )
        level = start + self.levels
        level -= level.mean()
        precision = curvature.sum(1) + 1 / self.variance
        own_step = (gradient.sum(1) - level / self.variance) / precision
        scores = gradient - curvature * own_step[:, None]

        prior = _prior(scale.step)
        hessian = np.diag(curvature.sum(0)) - curvature.T @ (curvature / precision[:, None])
        inverse = np.linalg.inv(hessian + prior)
        step = inverse @ (scores.sum(0) - prior @ self.curves.ravel())
        moved = own_step - curvature @ step / precision
        determined = (1 - 1 / (precision * self.variance)).sum()
        variance = (((level + moved) ** 2).sum() + 0.15) / (determined + 1)
        scores -= curvature * (step - (curvature @ step / precision)[:, None])
        # A row lies between two knots, so it says less of their difference than the step assumed.
        mass = curvature.sum(0)
        rises = np.diff(np.eye(2 * KNOTS), axis=0) * (np.arange(1, 2 * KNOTS) != KNOTS)[:, None]
        hessian -= rises.T * np.minimum(mass[1:], mass[:-1]) / 6 @ rises
        inverse = np.linalg.inv(hessian + prior)
        return type(self)(
            self.curves + step.reshape(2, KNOTS),
            self.levels + moved,
            float(np.clip(variance, 1e-3, 4)),
            inverse @ (scores.T @ scores + prior) @ inverse,
            np.array([tally.by_age[0, side].sum(0) for side in (~is_new, is_new)], float),
        )

    def centred(self, part: float) -> Floats:
        """That part of the curves, at the level which leaves the log's clicks as they were."""
        curves = part * self.curves
        return curves + np.log(np.average(np.exp(-curves), weights=self.clicks))

    def curve(self, scale: AgeScale, part: float) -> AgeCurve | None:
        if not self.clicks[NEW].any():
            return None
        rows = self.clicks[NEW] * np.exp(-self.curves[NEW])
        rows /= rows.sum()
        contrasts = np.eye(KNOTS) - rows
        variance = np.diag(contrasts @ self.covariance[KNOTS:, KNOTS:] @ contrasts.T)
        estimate = contrasts @ self.curves[NEW]
        return AgeCurve(scale, estimate, np.sqrt(variance), rows > _SUPPORT, part)
