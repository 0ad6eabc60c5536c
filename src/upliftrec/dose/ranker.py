"""What a logged score is worth, and the interests that its ranker misses."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from upliftrec._native.arrays import Floats
from upliftrec.dose.layout import Weights
from upliftrec.dose.regression import Estimate, Likelihood
from upliftrec.dose.shrinkage import root_of, shrink
from upliftrec.dose.terms.base import BASELINE, SEQUENTIAL, Specification
from upliftrec.dose.terms.interests import Category, Interest, UsualShare
from upliftrec.dose.terms.score import Score
from upliftrec.dose.terms.share import Share
from upliftrec.errors import require

_PLAUSIBLE_LEVELS = np.array([1.0, 0.3])  # Overall, and a category's own.


class GivenCurves(NamedTuple):
    """The sequential fit, with the curves held at those that lists are filled by."""

    spec: Specification
    likelihood: Likelihood

    @classmethod
    def of(cls, spec: Specification, whole: Likelihood, curves: Floats) -> Self:
        return cls(spec, whole.holding(spec.embed(Share.name, curves.ravel())))

    def weights(self, names: list[str]) -> Weights:
        """Those that fit best, when the terms not named are left out."""
        prior = self.spec.prior(names := _others(names))
        return self.spec.split(prior @ self.likelihood.solve(prior, self.likelihood.score), names)

    def errors(self, names: list[str]) -> Weights:
        prior = self.spec.prior(names := _others(names))
        gain = self.likelihood.solve(prior, np.eye(self.spec.size))
        return self.spec.split(prior @ root_of(gain @ self.likelihood.covariance @ gain.T), names)


def _others(names: list[str]) -> list[str]:
    return [name for name in names if name != Share.name]


def score_slope(spec: Specification, baseline: Likelihood) -> Estimate:
    """How far a higher score means more clicks."""
    likelihood = spec.likelihood(baseline, Score.name, spec.priors)
    return likelihood.multiple_of(spec.priors[Score.name][:, 0])


def missed_interest(spec: Specification, sequential: Likelihood) -> Estimate:
    """How much of a user's earlier liking holds up: with their other past, or if less, alone."""
    found = (
        spec.likelihood(sequential, Interest.name, spec.names(name)).multiple_of(np.ones(1))
        for name in (SEQUENTIAL, BASELINE)
    )
    return min(found, key=lambda estimate: estimate.z)


@dataclass(frozen=True)
class Ranker:
    baseline: Weights
    covariance: Floats
    """With these two, `dose.history` reads a user's interests from their clicks."""
    acted_on: Weights
    """What candidates are valued by."""
    weights: Weights
    """The same with every term that is known of a new list, for the forecast."""
    root: Weights
    """Errors of `weights`, each with a last axis of k."""

    @classmethod
    def of(cls, fit: GivenCurves, baseline: Weights, covariance: Floats, misses: bool) -> Self:
        """`misses` is whether the ranker is established to miss some interests."""
        spec, score = fit.spec, fit.spec[Score.name]
        assert isinstance(score, Score)
        # Where an earlier model corrected this ranker, what it found lies in the usual shares.
        personal = [Interest.name, UsualShare.name] * misses
        names = _others(spec.names(BASELINE)) + personal
        serving = fit.weights(names)
        shapes = spec.priors[Category.name]
        part = np.minimum(np.arange(shapes.shape[1]), 1)
        levels = spec.likelihood(fit.likelihood, Category.name, names)
        level = shrink(levels, shapes, part, _PLAUSIBLE_LEVELS).mean
        acted = {Score.name: score.rising(serving[Score.name]), Category.name: level - level[-1]}
        acted |= {name: serving[name] for name in personal}

        weights, root = (
            {name: x for name, x in found(spec.names(SEQUENTIAL)).items() if spec[name].forecasts}
            for found in (fit.weights, fit.errors)
        )
        weights[Score.name] = score.rising(weights[Score.name])
        return cls(baseline, covariance, acted, weights, root)

    def check(self) -> None:
        covariance = self.covariance
        require(covariance.ndim == 2 and np.linalg.eigvalsh(covariance).min() > 1e-9, "interests")
        require(Score.name in self.acted_on and self.root.keys() <= self.weights.keys(), "terms")
        require(len({x.shape[1:] for x in self.root.values()}) <= 1, "errors of terms")
        require(all(x.ndim == 2 for x in self.root.values()), "errors of terms")
