"""Smooth curves and shrink them by empirical Bayes: group to category, to overall, to none."""

from typing import NamedTuple

import numpy as np

from upliftrec.core.arrays import Floats
from upliftrec.effects.dose.evidence import Evidence
from upliftrec.effects.dose.knots import GRID, KNOTS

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


def smooth(evidence: Evidence, significance: float) -> Smooth:
    """Curves that use the overall effect, and the differences, only where each is significant."""
    n = len(evidence.pull) // KNOTS
    everyone, each = np.ones((n, 1)), np.eye(n)
    overall_p = _p_value(evidence, np.kron(everyone, _SIMPLE), np.zeros((n * KNOTS, 0)))
    shared = np.kron(everyone, SHAPES)
    differences_p = min(
        1.0, *(2 * _p_value(evidence, np.kron(each, _SIMPLE[:, :k]), shared) for k in (1, 2))
    )

    basis = np.hstack([shared, np.kron(each, SHAPES)])
    bend = np.arange(1 + _BENDS) > 0
    part = np.r_[bend, 2 + np.tile(bend, n)].astype(int)
    reduced, dispersion = evidence.along(basis), evidence.dispersion()
    pull, information = reduced.pull / dispersion, reduced.information / dispersion

    def posterior(variances: Floats) -> Floats:
        scale = np.sqrt(variances[part])
        inner = np.linalg.inv(np.eye(len(part)) + scale[:, None] * information * scale)
        return scale[:, None] * inner * scale

    def learn(variances: Floats) -> Floats:
        """MacKay's fixed point for the marginal likelihood. A variance of 0 stays 0."""
        for _ in range(12):
            covariance = posterior(variances)
            determined = np.bincount(part, np.einsum("ij,ji->i", covariance, information), 4)
            squares = np.bincount(part, (covariance @ pull) ** 2, 4)
            variances = np.minimum(squares / np.maximum(determined, 1e-9), 25)
        return variances

    free = learn(4 * _PLAUSIBLE)
    gates = np.repeat([overall_p < significance, differences_p < significance], 2)
    gated = free if gates.all() else learn(4 * _PLAUSIBLE * gates)
    curves = basis @ posterior(gated) @ pull

    wide = np.maximum(free, _PLAUSIBLE)
    gain = posterior(wide)
    missed = np.eye(len(part)) - gain @ information
    error = gain @ reduced.scatter @ gain / dispersion**2 + (missed * wide[part]) @ missed.T
    sizes, directions = np.linalg.eigh(error)
    root = basis @ (directions * np.sqrt(np.maximum(sizes, 0)))
    return Smooth(
        curves.reshape(n, KNOTS),
        (basis @ gain @ pull).reshape(n, KNOTS),
        root.reshape(n, KNOTS, -1),
        overall_p,
        differences_p,
        (SHAPES * wide[part[-len(bend) :]]) @ SHAPES.T,
    )


def group_departures(
    gradient: Floats, information: Floats, variation: Floats, significance: float
) -> Floats:
    """How each group of users departs from each category's curve; zeros unless significantly.

    `gradient` (groups, categories, knots) and `information` are taken at the categories' curves.
    Groups are assumed to differ as categories do, scaled by a factor that the data chooses.
    """
    from scipy.special import chdtri

    sizes, directions = np.linalg.eigh(variation)
    basis = directions * np.sqrt(np.maximum(sizes, 0))
    strength, turn = np.linalg.eigh(basis.T @ information @ basis)
    pull = np.einsum("gcki,gck->gci", turn, gradient @ basis)
    scales = np.geomspace(0.01, 3, 20)
    spread = 1 + scales[:, None, None, None] * np.maximum(strength, 0)
    ratio = (scales[:, None, None, None] * pull**2 / spread - np.log(spread)).sum((1, 2, 3))
    best = ratio.argmax()
    if ratio[best] < chdtri(1, 2 * significance):  # One-sided, as a variance cannot be negative.
        return np.zeros_like(gradient)
    return np.einsum("gcki,gci->gck", turn, scales[best] * pull / spread[best]) @ basis.T


def _p_value(evidence: Evidence, added: Floats, given: Floats) -> float:
    """Test what the columns `added` explain beyond `given`, with errors clustered by user."""
    from scipy.special import chdtrc

    information = evidence.information
    overlap = np.linalg.pinv(given.T @ information @ given, 1e-9, hermitian=True)
    beyond = evidence.along(added - given @ overlap @ given.T @ information @ added)
    sizes, directions = np.linalg.eigh(beyond.information)
    known = sizes > max(1e-4, 1e-9 * sizes.max())
    if not known.any():
        return 1.0
    white = beyond.along(directions[:, known] / np.sqrt(sizes[known]))
    dispersion = max(white.dispersion(), evidence.dispersion())
    return float(chdtrc(known.sum(), white.pull @ white.pull / dispersion))
