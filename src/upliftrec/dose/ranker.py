"""What a logged score is worth, and the interests that its ranker misses."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from upliftrec._native.arrays import Floats
from upliftrec._native.blocks import Blocks
from upliftrec.dose.layout import Weights
from upliftrec.dose.memory import REPEATS
from upliftrec.dose.page import PAGE_TERMS
from upliftrec.dose.regression import Design, Estimate, Likelihood, fit
from upliftrec.dose.rows import SlateRows
from upliftrec.dose.shrinkage import root_of, shrink
from upliftrec.dose.terms.base import BASELINE, SEQUENTIAL, Specification
from upliftrec.dose.terms.interests import Category, Interest, UsualScore, UsualShare
from upliftrec.dose.terms.past import RecentShare
from upliftrec.dose.terms.score import Score
from upliftrec.dose.terms.share import Share
from upliftrec.errors import require
from upliftrec.stats.tails import critical_z

_TOP = 0.75
# Where an earlier model corrected this ranker, what it found lies in the usual shares.
_PERSONAL = [Interest.name, UsualShare.name]
_PLAUSIBLE_LEVELS = np.array([1.0, 0.3])  # Overall, and a category's own.


class Given(NamedTuple):
    """The sequential fit, with the effects that need evidence held at what is established."""

    spec: Specification
    likelihood: Likelihood
    held: Weights

    @classmethod
    def of(cls, spec: Specification, whole: Likelihood, curves: Floats, past: Weights) -> Self:
        held = {Share.name: curves.ravel()} | past
        return cls(spec, whole.holding(spec.join(held)), held)

    def weights(self, names: list[str]) -> Weights:
        """What fits best on top of those, when the terms not named are left out."""
        prior = self.spec.prior(names := _others(names))
        return self.spec.split(prior @ self.likelihood.solve(prior, self.likelihood.score), names)

    def errors(self, names: list[str]) -> Weights:
        prior = self.spec.prior(names := _others(names))
        gain = self.likelihood.solve(prior, np.eye(self.spec.size))
        return self.spec.split(prior @ root_of(gain @ self.likelihood.covariance @ gain.T), names)


def _others(names: list[str]) -> list[str]:
    held = Share.name, RecentShare.name, *REPEATS, *PAGE_TERMS
    return [name for name in names if name not in held]


def score_slope(spec: Specification, baseline: Likelihood) -> Estimate:
    """How far a higher score means more clicks."""
    likelihood = spec.likelihood(baseline, Score.name, spec.priors)
    return likelihood.multiple_of(spec.priors[Score.name][:, 0])


def missed_interest(spec: Specification, sequential: Likelihood) -> Estimate:
    """How much of a user's earlier liking holds up: with their other past, or if less, alone."""
    found = (
        spec.multiple(sequential, {Interest.name: np.ones(1)}, spec.names(name))
        for name in (SEQUENTIAL, BASELINE)
    )
    return min(found, key=lambda estimate: estimate.z)


def part_at_top(
    blocks: Blocks[SlateRows], given: Given, scores: Floats, significance: float
) -> float:
    """The part of the missed interest that holds among the best scored items, which fill lists.

    A ranker may be wrong only about what it scores low, and correcting its best would add noise.
    """
    spec, critical = given.spec, critical_z(significance)
    names = [*_others(spec.names(BASELINE)), *_PERSONAL]
    weights, few = given.weights(names), spec.where(lambda term: term.name in names)
    above = float(np.nanquantile(scores, _TOP))
    designs = blocks.map(partial(_best_scored, few, above, spec, given.held))
    top = fit(designs, few.prior(names), few.join(weights)).likelihood
    at_top = few.multiple(top, {name: weights[name] for name in _PERSONAL}, names)
    if at_top.value > 1 - critical * at_top.error:
        return 1.0
    return at_top.value if at_top.z > critical else 0.0


def _best_scored(
    few: Specification, above: float, spec: Specification, held: Weights, rows: SlateRows
) -> Design:
    assert rows.log.score is not None
    keep = rows.informative & (rows.log.score >= above)
    return few.design(rows, keep, spec.log_weight(rows, held))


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
    def of(cls, given: Given, baseline: Weights, covariance: Floats, misses: float) -> Self:
        """`misses` is the part of the missed interests that is established."""
        spec, score = given.spec, given.spec[Score.name]
        assert isinstance(score, Score)
        personal = _PERSONAL * (misses > 0)
        names = _others(spec.names(BASELINE)) + personal
        serving = given.weights(names)
        shapes = spec.priors[Category.name]
        part = np.minimum(np.arange(shapes.shape[1]), 1)
        levels = spec.likelihood(given.likelihood, Category.name, names)
        level = shrink(levels, shapes, part, _PLAUSIBLE_LEVELS).mean
        acted = {Score.name: score.rising(serving[Score.name]), Category.name: level - level[-1]}
        acted |= {name: misses * serving[name] for name in personal}

        known = spec.names(SEQUENTIAL, [UsualScore.name])
        weights, root = (
            {name: x for name, x in found(known).items() if spec[name].forecasts}
            for found in (given.weights, given.errors)
        )
        weights[Score.name] = score.rising(weights[Score.name])
        weights[Interest.name] = misses * weights[Interest.name]
        return cls(baseline, covariance, acted, weights, root)

    def check(self) -> None:
        covariance = self.covariance
        require(covariance.ndim == 2 and np.linalg.eigvalsh(covariance).min() > 1e-9, "interests")
        require(Score.name in self.acted_on and self.root.keys() <= self.weights.keys(), "terms")
        require(len({x.shape[1:] for x in self.root.values()}) <= 1, "errors of terms")
        require(all(x.ndim == 2 for x in self.root.values()), "errors of terms")
