"""The ranker's own score."""

from dataclasses import dataclass
from statistics import NormalDist
from typing import Self

import numpy as np

from upliftrec._native.arrays import Bools, Floats, Ints
from upliftrec._native.jit import kernel, step
from upliftrec.data.lists import Candidates
from upliftrec.dose.regression import Column
from upliftrec.dose.rows import SlateRows
from upliftrec.dose.terms.base import BASELINE, SEQUENTIAL, WITHIN, Survey, Term
from upliftrec.errors import require

_QUANTILES = [0, 0.02, 0.15, 0.4, 0.6, 0.85, 0.98, 1]
_NORMAL = np.linspace(-2, 2, 9)
_MOST_UNSCORED = 0.35
"""Beyond this part of the rows, a log needs the terms that stand in for a score."""


@dataclass(frozen=True)
class Score(Term):
    """A line through the score that may bend at a few quantiles, and runs on beyond the ends."""

    name = "score"
    fits = (BASELINE, SEQUENTIAL, WITHIN)
    forecasts = True

    knots: Floats
    is_chance: bool
    """Whether scores are probabilities. The line then runs through their log-odds."""
    body: float
    """The width of the range that nearly all scores lie in."""

    @classmethod
    def of(cls, survey: Survey) -> Self | None:
        score = survey.sample.score
        if score is None or np.isnan(score).mean() > _MOST_UNSCORED:
            return None
        score = score[~np.isnan(score)]
        is_chance = bool(score.min() > 0 and score.max() < 1)
        knots = np.unique(
            [_scaled(x, is_chance) for x in np.quantile(score.astype(float), _QUANTILES)]
        )
        body = float(np.ptp(knots[1:-1] if len(knots) > 4 else knots))
        return cls(knots, is_chance, body) if len(knots) > 1 else None

    def prior(self) -> Floats:
        """A slope, and a change in it at each inner knot, away from the middle."""
        at = (self.knots - np.median(self.knots)) / self.body
        at = np.sign(at) * np.minimum(np.abs(at), 2 + np.log1p(np.abs(at)))  # Tames outliers.
        bends = [np.maximum((at - knot) * (np.sign(knot) or 1), 0) for knot in at[1:-1]]
        return np.column_stack([10 * at, *bends])

    def columns(self, rows: SlateRows) -> list[Column]:
        if rows.log.score is None:
            return []
        score = rows.log.score.astype(float)
        scored = ~np.isnan(score)
        below, onward = _locate(np.where(scored, score, 0), self.is_chance, self.knots)
        return [(below, scored * (1 - onward)), (below + 1, scored * onward)]

    def rising(self, weights: Floats) -> Floats:
        """The nearest line that never falls, so that the ranker's order stands."""
        widths = np.diff(self.knots)
        overall = np.ptp(weights[1:-1] if len(weights) > 4 else weights) / self.body
        slopes = np.maximum(np.diff(weights) / widths, overall / 10)
        if len(slopes) > 3:  # Few rows lie in the lowest part, which most candidates lie beyond.
            slopes[0] = max(slopes[0], slopes[1])
        line = np.r_[0, np.cumsum(slopes * widths)]
        return line + np.median(weights - line)

    @property
    def scale(self) -> tuple[Floats, bool, float, float, float]:
        """The knots, then the arguments of `is_on_scale`."""
        low, high = float(self.knots[0]), float(self.knots[-1] + self.body / 2)
        return self.knots, self.is_chance, low, high, self.body / 50

    def recognises(self, candidates: Candidates) -> Bools:
        """For each user, whether their scores look like the log's rather than another ranker's."""
        return _within(candidates.indptr, candidates.score, *self.scale[1:])

    def check(self) -> None:
        require(self.knots.dtype == float, "the score's scale")
        require(
            self.knots.ndim == 1 and 1 < len(self.knots) < 100 and self.body > 0,
            "the score's scale",
        )
        require(
            np.isfinite(self.knots).all() and np.diff(self.knots).min() > 0, "the score's scale"
        )


@dataclass(frozen=True)
class Unscored(Term):
    """Slots that have no score, such as those that an editor fills.

    They have a level in each category. In case the ranker did choose them, they may also follow
    their slate's other scores and their position, which would otherwise flatten the score's line.
    """

    name = "unscored"
    fits = (BASELINE, SEQUENTIAL, WITHIN)

    n_categories: int
    quantiles: Floats

    @classmethod
    def of(cls, survey: Survey) -> Self | None:
        score = survey.sample.score
        if score is None or not 0 < np.isnan(score).mean() <= _MOST_UNSCORED:
            return None
        parts = [NormalDist().cdf(z) for z in _NORMAL]
        return cls(survey.n_categories, np.nanquantile(score.astype(float), parts))

    def prior(self) -> Floats:
        n = self.n_categories
        prior = np.diag([*[0.5] * n, 0, 1, 1])
        prior[: n + 1, n] = 10
        return prior

    def columns(self, rows: SlateRows) -> list[Column]:
        if rows.log.score is None:
            return []
        empty, n = np.isnan(rows.log.score), self.n_categories
        height = np.where(empty, 0, np.interp(rows.log.score, self.quantiles, _NORMAL))
        around = rows.by_slate(height) / np.maximum(rows.by_slate(~empty), 1)
        place = np.log1p(np.arange(len(empty)) - rows.slates.start)
        return [
            (rows.category, rows.slates.per_entry(empty.astype(np.float32))),
            (n + 1, empty * around[rows.slate]),
            (n + 2, empty * place * (rows.log.position is not None)),
        ]

    def check(self) -> None:
        require(0 < self.n_categories <= 256, "the number of categories")
        require(self.quantiles.shape == _NORMAL.shape, "the score's scale")


@step
def _scaled(score: float, is_chance: bool) -> float:
    chance = min(max(score, 1e-12), 1 - 1e-12)
    return np.log(chance / (1 - chance)) if is_chance else score


@step
def place_on(knots: Floats, is_chance: bool, score: float) -> tuple[int, float]:
    """The knot below a score, or the nearest, and how far on the score lies toward the next."""
    at, k = _scaled(score, is_chance), 0
    for inner in range(1, len(knots) - 1):
        k += knots[inner] < at
    return k, min(max((at - knots[k]) / (knots[k + 1] - knots[k]), -1e3), 1e3)


@step
def is_on_scale(
    score: Floats, first: int, last: int, is_chance: bool, low: float, high: float, narrowest: float
) -> bool:
    """Whether the best of a user's falling scores lies in the range, and well above the worst."""
    if last == first:
        return False
    best = _scaled(score[first], is_chance)
    return low < best < high and best - _scaled(score[last - 1], is_chance) > narrowest


@kernel
def _locate(score: Floats, is_chance: bool, knots: Floats) -> tuple[Ints, Floats]:
    below, onward = np.zeros(len(score), np.int64), np.empty(len(score))
    for row in range(len(score)):
        below[row], onward[row] = place_on(knots, is_chance, score[row])
    return below, onward


@kernel
def _within(
    indptr: Ints, score: Floats, is_chance: bool, low: float, high: float, narrowest: float
) -> Bools:
    found = np.zeros(len(indptr) - 1, np.bool_)
    for user in range(len(found)):
        first, last = indptr[user], indptr[user + 1]
        found[user] = is_on_scale(score, first, last, is_chance, low, high, narrowest)
    return found
