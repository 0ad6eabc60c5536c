"""Smooth curves and shrink them by empirical Bayes: group to category, to overall, to none."""

from typing import NamedTuple

import numpy as np

from upliftrec._native.arrays import Floats
from upliftrec.dose.likelihood import Likelihood
from upliftrec.ranking.knots import GRID, KNOTS
from upliftrec.stats.tails import chi_square_tail, critical_z

_BENDS = 5
# A slope, then ever faster waves with the falling amplitudes of a smoothing spline's prior.
_WAVES = np.arange(2, 2 + _BENDS)
SHAPES = np.column_stack([GRID - 0.5, np.cos(np.pi * np.outer(GRID, _WAVES)) * (2 / _WAVES) ** 2])
_SIMPLE = np.column_stack([GRID, GRID**2])
# Variances of the overall slope and bends, then of a category's own. Intervals never assume less,
# so that thin data gives wide bands and not confidence in "no effect".
_PLAUSIBLE = np.array([0.5, 0.03, 0.15, 0.02]) ** 2


class Smooth(NamedTuple):
    """Log-curves, as categories by knots."""

    curves: Floats
    """What to act on: flat, or equal across categories, unless the gates say otherwise."""
    ungated: Floats
    root: Floats
    """Categories by knots by k. Its product with k standard normals is an error of `ungated`."""
    overall_p: float
    differences_p: float
    variation: Floats
    """Knots by knots: the covariance of curves between categories."""


def smooth(evidence: Likelihood, significance: float) -> Smooth:
    """Curves that use the overall effect, and the differences, only where each is significant."""
    n = len(evidence.pull) // KNOTS
    everyone, each = np.ones((n, 1)), np.eye(n)
    overall_p = _p_value(evidence, np.kron(everyone, _SIMPLE), np.zeros((n * KNOTS, 0)))
    shared = np.kron(everyone, SHAPES)
    differences_p = min(
        1.0, *(2 * _p_value(evidence, np.kron(each, _SIMPLE[:, :k]), shared) for k in (1, 2))
    )

    model = _Model(evidence)
    basis, part, free = model.basis, model.part, model.learn(4 * _PLAUSIBLE)
    gates = np.repeat([overall_p < significance, differences_p < significance], 2)
    gated = free if gates.all() else model.learn(4 * _PLAUSIBLE * gates)

    wide = np.maximum(free, _PLAUSIBLE)
    gain = model.posterior(wide)
    missed = np.eye(len(part)) - gain @ model.information
    error = gain @ model.scatter @ gain + (missed * wide[part]) @ missed.T
    sizes, directions = np.linalg.eigh(error)
    root = basis @ (directions * np.sqrt(np.maximum(sizes, 0)))
    return Smooth(
        model.curves(gated),
        model.curves(wide),
        root.reshape(n, KNOTS, -1),
        overall_p,
        differences_p,
        (SHAPES * wide[part[-SHAPES.shape[1] :]]) @ SHAPES.T,
    )


def ungated(evidence: Likelihood) -> Floats:
    """`Smooth.ungated` alone."""
    model = _Model(evidence)
    return model.curves(np.maximum(model.learn(4 * _PLAUSIBLE), _PLAUSIBLE))


class _Model:
    """Curves as `SHAPES` that all share plus each category's own, under four prior variances."""

    def __init__(self, evidence: Likelihood) -> None:
        n, bend = len(evidence.pull) // KNOTS, np.arange(1 + _BENDS) > 0
        self.basis = np.kron(np.column_stack([np.ones(n), np.eye(n)]), SHAPES)
        self.part = np.r_[bend, 2 + np.tile(bend, n)].astype(int)
        reduced = evidence.along(self.basis).in_units(evidence.dispersion())
        self.pull, self.information, self.scatter = reduced

    def posterior(self, variances: Floats) -> Floats:
        scale = np.sqrt(variances[self.part])
        inner = np.linalg.inv(np.eye(len(scale)) + scale[:, None] * self.information * scale)
        return scale[:, None] * inner * scale

    def learn(self, variances: Floats) -> Floats:
        """MacKay's fixed point for the marginal likelihood. A variance of 0 stays 0."""
        for _ in range(12 if variances.any() else 0):
            covariance = self.posterior(variances)
            determined = np.bincount(self.part, (covariance * self.information).sum(1), 4)
            squares = np.bincount(self.part, (covariance @ self.pull) ** 2, 4)
            variances = np.minimum(squares / np.maximum(determined, 1e-9), 25)
        return variances

    def curves(self, variances: Floats) -> Floats:
        return (self.basis @ (self.posterior(variances) @ self.pull)).reshape(-1, KNOTS)


def group_departures(
    gradient: Floats, information: Floats, variation: Floats, significance: float
) -> Floats:
    """How each group of users departs from each category's curve; zeros unless significantly.

    `gradient` (groups, categories, knots) and `information` are taken at the categories' curves.
    Groups are assumed to differ as categories do, scaled by a factor that the data chooses.
    """
    sizes, directions = np.linalg.eigh(variation)
    basis = directions * np.sqrt(np.maximum(sizes, 0))
    strength, turn = np.linalg.eigh(basis.T @ information @ basis)
    pull = np.einsum("gcki,gck->gci", turn, gradient @ basis)
    scales = np.geomspace(0.01, 3, 20)
    spread = 1 + scales[:, None, None, None] * np.maximum(strength, 0)
    ratio = (scales[:, None, None, None] * pull**2 / spread - np.log(spread)).sum((1, 2, 3))
    best = ratio.argmax()
    critical = critical_z(significance)  # One-sided, as a variance cannot be negative.
    if ratio[best] < critical * abs(critical):
        return np.zeros_like(gradient)
    return np.einsum("gcki,gci->gck", turn, scales[best] * pull / spread[best]) @ basis.T


def _p_value(evidence: Likelihood, added: Floats, given: Floats) -> float:
    """Test what the columns `added` explain beyond `given`, with errors clustered by user."""
    information = evidence.information
    overlap = np.linalg.pinv(given.T @ information @ given, 1e-9, hermitian=True)
    beyond = evidence.along(added - given @ (overlap @ given.T @ information @ added))
    sizes, directions = np.linalg.eigh(beyond.information)
    known = sizes > max(1e-4, 1e-9 * sizes.max())
    if not known.any():
        return 1.0
    white = beyond.along(directions[:, known] / np.sqrt(sizes[known]))
    dispersion = max(white.dispersion(), evidence.dispersion())
    return chi_square_tail(float(white.pull @ white.pull / dispersion), int(known.sum()))
