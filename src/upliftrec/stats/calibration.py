"""Whether predicted outcomes match those that were observed."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from upliftrec.core.arrays import Floats, Ints
from upliftrec.core.state import require, saved

_FEWEST_PER_BIN, _MOST_BINS = 100, 10


@saved("calibration")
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
        least = outcome.mean() / 100
        slope, slope_error = slopes(outcome, np.log(np.maximum(predicted, least))[:, None])
        return cls(mean, observed, error, rows[rows > 0], float(slope[0]), float(slope_error[0]))

    @property
    def ratio(self) -> float:
        """All that was observed over all that was predicted."""
        return float(self.observed @ self.rows / max(self.predicted @ self.rows, 1e-300))

    def check(self) -> None:
        tables = self.predicted, self.observed, self.error, self.rows
        require(self.rows.ndim == 1 and len(self.rows), "calibration")
        require(all(x.shape == self.rows.shape for x in tables), "calibration")
        require(all(((x >= 0) & (x < np.inf)).all() for x in tables), "calibration")
        require(np.isfinite([self.slope, self.slope_error]).all(), "calibration")


def slopes(outcome: Floats, terms: Floats) -> tuple[Floats, Floats]:
    """Poisson slopes on the columns of `terms`, which should be 1, and their standard errors.

    A column that never varies gets 1 ± 1.
    """
    x = np.column_stack([np.ones(len(outcome)), terms - terms.mean(0)])
    outcome = outcome / outcome.mean(dtype=float)
    weights = np.ones(x.shape[1])
    for _ in range(5):
        mean = np.exp((x[:, 1:] @ weights[1:]).clip(-20, 20))
        mean /= mean.mean()
        noise = max(float(np.mean((outcome - mean) ** 2)), 1e-9)
        inverse = np.linalg.inv((x.T * mean) @ x / noise + np.eye(len(weights)))
        weights += (inverse @ (x.T @ (outcome - mean) / noise + 1 - weights)).clip(-1, 1)
    return weights[1:], np.sqrt(np.diag(inverse))[1:]
