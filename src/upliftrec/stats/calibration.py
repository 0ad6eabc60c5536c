"""Whether predicted outcomes match those that were observed."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from upliftrec._native.arrays import Floats, Ints
from upliftrec.errors import require

_FEWEST_PER_BIN, _MOST_BINS = 100, 10


@dataclass(frozen=True)
class Calibration:
    """Rows in bins of about equal size, by rising prediction."""

    predicted: Floats
    observed: Floats
    error: Floats
    """The standard error of observed minus predicted, clustered by user."""
    rows: Ints
    slope: float
    """Of log outcome on log prediction. Below 1, predictions differ more than outcomes do."""
    slope_error: float

    @classmethod
    def of(cls, predicted: Floats, outcome: Floats, user: Ints) -> Self | None:
        """None where there are too few rows or outcomes to tell."""
        bins = min(len(outcome) // _FEWEST_PER_BIN, _MOST_BINS)
        if bins < 2 or np.count_nonzero(outcome) < 10:
            return None
        edges = np.quantile(predicted, np.arange(1, bins) / bins)
        at = np.searchsorted(edges, predicted)
        rows = np.bincount(at, minlength=bins)
        cell = user.astype(np.int64) * bins + at
        misses = np.bincount(cell, outcome - predicted, (int(user.max()) + 1) * bins)
        sums = [np.bincount(at, x, bins) for x in (predicted, outcome)]
        sums.append(np.linalg.norm(misses.reshape(-1, bins), axis=0))
        mean, observed, error = (x[rows > 0] / rows[rows > 0] for x in sums)
        predicted = np.maximum(predicted, outcome.mean() / 100)
        excess, variance = misfit(outcome, predicted, np.log(predicted)[:, None], 1.0)
        slope, slope_error = 1 + excess.item(), variance.item() ** 0.5
        return cls(mean, observed, error, rows[rows > 0], slope, slope_error)

    @property
    def ratio(self) -> float:
        """All that was observed over all that was predicted."""
        return float(self.observed @ self.rows) / max(float(self.predicted @ self.rows), 1e-300)

    def check(self) -> None:
        tables = self.predicted, self.observed, self.error, self.rows
        require(self.rows.ndim == 1 and len(self.rows), "calibration")
        require(all(x.shape == self.rows.shape for x in tables), "calibration")
        require(all(((x >= 0) & (x < np.inf)).all() for x in tables), "calibration")
        require(np.isfinite([self.slope, self.slope_error]).all(), "calibration")


def misfit(
    outcome: Floats, predicted: Floats, terms: Floats, plausible: float
) -> tuple[Floats, Floats]:
    """How log(outcome / predicted) rises with each column of `terms`, and the covariance of that.

    It is a Poisson regression with a free constant, whose slopes have the prior 0 ± `plausible`.
    """
    weights, prior = np.zeros(terms.shape[1]), np.eye(terms.shape[1]) / plausible**2
    covariance = np.linalg.inv(prior)
    for _ in range(3 if outcome.any() else 0):
        mean = predicted * np.exp((terms @ weights).clip(-50, 50))
        mean *= outcome.sum() / mean.sum()
        x = terms - mean @ terms / mean.sum()
        noise = max(np.square(outcome - mean).sum() / mean.sum(), 1e-3 * mean.mean())
        covariance = np.linalg.inv((x.T * mean) @ x / noise + prior)
        weights += (covariance @ (x.T @ (outcome - mean) / noise - prior @ weights)).clip(-1, 1)
    return weights, covariance
