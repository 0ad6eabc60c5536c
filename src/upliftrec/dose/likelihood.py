"""Fit the Poisson model, and reduce it to what it says of the coefficients of interest."""

from typing import NamedTuple

import numpy as np

from upliftrec._native.arrays import Floats, Ints
from upliftrec._native.blocks import Blocks
from upliftrec.dose.poisson import Design, Sums

# A faint pull toward 0 pins down what the levels leave free. `Likelihood` takes it out again.
_RIDGE = 2.0


class Likelihood(NamedTuple):
    """A Gaussian likelihood: `pull` is about `information @ truth`, with covariance `scatter`."""

    pull: Floats
    information: Floats
    scatter: Floats

    def along(self, basis: Floats) -> "Likelihood":
        """The evidence for the coefficients of `basis`'s columns."""
        return Likelihood(basis.T @ self.pull, *(basis.T @ m @ basis for m in self[1:]))

    def dispersion(self) -> float:
        """How many times noisier the users are than independent rows would be. Never below 1."""
        information = np.trace(self.information)
        return max(float(np.trace(self.scatter) / information), 1.0) if information > 1e-9 else 1.0

    def in_units(self, unit: float) -> "Likelihood":
        """From Poisson sums, given the variance over the mean of a row."""
        return Likelihood(self.pull / unit, self.information / unit, self.scatter / unit**2)

    def multiple_of(self, direction: Floats) -> tuple[float, float]:
        """The multiple of `direction` that fits best, and its standard error."""
        information = direction @ self.information @ direction
        if information < 1e-6:
            return 0.0, np.inf
        # A few users make the clustered error itself noisy, so the model's error is its floor.
        variance = max(direction @ self.scatter @ direction, self.dispersion() * information)
        return float(direction @ self.pull / information), float(np.sqrt(variance) / information)


class Estimate(NamedTuple):
    """Coefficients and item multipliers, on the way to convergence."""

    weights: Floats
    quality: Floats

    def improved(self, sums: Sums, items: bool = True) -> "Estimate":
        """One Newton step for the coefficients, and one shrunken step for the items."""
        ridge = _RIDGE * row_noise(sums)
        system = sums.curvature + ridge * np.eye(len(self.weights))
        step = np.linalg.solve(system, sums.gradient - ridge * self.weights)
        step /= max(1.0, np.abs(step).max() / 1.5)
        return Estimate(
            self.weights + step, _quality(sums, self.quality) if items else self.quality
        )

    def evidence(self, sums: Sums, wanted: Ints) -> Likelihood:
        """What `sums`, taken at this estimate, say of some coefficients once the rest adapt."""
        unit = row_noise(sums)
        rest = np.setdiff1d(np.arange(len(self.weights)), wanted)
        system = sums.curvature[np.ix_(rest, rest)] + 1e-3 * unit * np.eye(len(rest))
        partial = np.zeros((len(wanted), len(self.weights)))
        partial[np.arange(len(wanted)), wanted] = 1
        partial[:, rest] = -np.linalg.solve(system, sums.curvature[np.ix_(rest, wanted)]).T
        information = partial @ sums.curvature @ partial.T
        pull = partial @ sums.gradient + information @ self.weights[wanted]
        return Likelihood(pull, information, partial @ sums.scatter @ partial.T).in_units(unit)


def converge(
    designs: Blocks[Design], start: Estimate, steps: int, items: bool = True
) -> tuple[Estimate, Sums]:
    """Take `steps` steps. Returns the estimate and the statistics at it."""
    estimate = start
    for _ in range(steps):
        estimate = estimate.improved(designs.sum(lambda d: d.sums(*estimate)), items)  # noqa: B023
    return estimate, designs.sum(lambda d: d.sums(*estimate))


def row_noise(sums: Sums) -> float:
    """Variance over mean of a row. Dividing by it makes rewards in any unit count like clicks."""
    _, expected, squares = sums.items.sum(0)
    return float(squares / expected) if squares > 1e-9 * expected else 1.0


def _quality(sums: Sums, quality: Floats) -> Floats:
    """Observed over expected, shrunk toward 1 by as much as the items' spread calls for."""
    observed, expected = (
        sums.items[:, 0] / row_noise(sums),
        sums.items[:, 1] / row_noise(sums) / quality,
    )
    excess = ((observed - expected) ** 2 - observed).sum()
    strength = 1 / np.clip(excess / max((expected**2).sum(), 1e-9), 1e-3, 1.0)
    return (observed + strength) / (expected + strength)
