"""Empirical Bayes: shrink coefficients by as much as their spread in the log calls for."""

from typing import NamedTuple

import numpy as np

from upliftrec._native.arrays import Floats, Ints
from upliftrec.dose.regression import Likelihood

_ROUNDS = 12


class Posterior(NamedTuple):
    mean: Floats
    root: Floats
    """Its product with standard normals is an error of `mean`."""


def shrink(likelihood: Likelihood, shapes: Floats, part: Ints, plausible: Floats) -> Posterior:
    """The posterior of a sum of `shapes`' columns. The columns of one `part` share a variance.

    Variances maximise the marginal likelihood, by MacKay's (1992) fixed point. The errors never
    assume less than `plausible` standard deviations, so that thin data gives wide intervals and
    not confidence in "no effect".
    """
    score, information, covariance = likelihood.in_units(likelihood.dispersion()).along(shapes)

    def posterior(variances: Floats) -> Floats:
        scale = np.sqrt(variances[part])
        inner = np.linalg.inv(np.eye(len(scale)) + scale[:, None] * information * scale)
        return scale[:, None] * inner * scale

    variances = plausible**2
    for _ in range(_ROUNDS):
        spread = posterior(variances)
        determined = np.bincount(part, (spread * information).sum(1), len(plausible))
        squares = np.bincount(part, (spread @ score) ** 2, len(plausible))
        variances = np.minimum(squares / np.maximum(determined, 1e-9), 25)

    wide = np.maximum(variances, plausible**2)
    gain = posterior(wide)
    missed = np.eye(len(part)) - gain @ information
    error = gain @ covariance @ gain + (missed * wide[part]) @ missed.T
    return Posterior(shapes @ (posterior(variances) @ score), shapes @ root_of(error))


def root_of(covariance: Floats) -> Floats:
    """A matrix whose product with its own transpose is `covariance`."""
    sizes, directions = np.linalg.eigh(covariance)
    return directions * np.sqrt(np.maximum(sizes, 0))
