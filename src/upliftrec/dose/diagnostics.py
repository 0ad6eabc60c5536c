"""The aggregates that a `dose` model keeps for its verdict and report. None is about one user."""

from dataclasses import dataclass

import numpy as np

from upliftrec._native.arrays import Floats
from upliftrec.errors import require
from upliftrec.methods.change import Change
from upliftrec.ranking.knots import KNOTS
from upliftrec.stats.calibration import Calibration
from upliftrec.stats.lift import Lift


@dataclass(frozen=True)
class SplitSample:
    """Curves learned from one part of the log, and how much of them the rest of it shows."""

    curves: Floats
    multiple: float
    error: float

    def check(self) -> None:
        require(self.curves.shape[1:] == (KNOTS,) and np.isfinite(self.curves).all(), "replicas")
        require(np.isfinite([self.multiple, self.error]).all() and self.error >= 0, "replicas")


@dataclass(frozen=True)
class CalibrationSlopes:
    """How predictions err on held-out rows, along `worth.slant_terms`."""

    weights: Floats
    root: Floats
    """Its product with standard normals is an error of `weights`."""
    usual_rate: float
    """The predicted rate, before share and place, of the rows that clicks come from."""
    missed_error: float
    """The relative error of the interests that a logged ranker is taken to miss."""

    def check(self) -> None:
        require(self.weights.shape == (3,) and self.root.shape == (3, 3), "diagnostics")
        require((np.abs(np.r_[self.weights, self.root.ravel()]) < 4).all(), "diagnostics")
        require(0 <= self.usual_rate < np.inf and 0 <= self.missed_error < 10, "diagnostics")


@dataclass(frozen=True)
class Validation:
    """What a sample of the log says of the fit, whatever lists are made from it."""

    calibration: Calibration | None
    slant: CalibrationSlopes
    replicas: dict[str, SplitSample]
    first_position: int
    has_position: bool
    has_viewed: bool
    spread: float
    """How much users' rates vary over `test_days`, or over the whole log if that is None."""
    test_days: int | None
    rows: int
    informative_rows: int
    """Rows whose category the user was also shown at another share, and ever clicked."""
    informative_users: float
    """The effective number of users behind those rows, as a fraction of all users."""

    def check(self) -> None:
        require(self.spread >= 0, "diagnostics")
        require(0 <= self.informative_rows <= self.rows and self.rows, "diagnostics")
        require(0 <= self.informative_users < 1.001, "diagnostics")
        require(0 <= self.first_position < 2**31, "diagnostics")


@dataclass(frozen=True)
class Forecast:
    """What some lists are predicted to gain over those that they replace."""

    gain: Lift
    checks: dict[str, Lift]
    """The gain by each replica."""
    change: Change
    borrowed: bool
    """Whether the worth of someone else's candidates was taken from their order alone."""
    unsupported: float
    """The fraction of slots, in either list, at a larger share than the log supports."""


@dataclass(frozen=True)
class Diagnostics:
    trials: Validation
    forecast: Forecast
    """Against the backend's own top ten."""

    @property
    def n_groups(self) -> int:
        return self.forecast.change.share.shape[1]

    def check(self) -> None:
        replicas = self.trials.replicas.values()
        require(all(len(x.curves) == self.n_groups for x in replicas), "replicas")
