"""The ranker's own score."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from upliftrec._native.arrays import Bools, Floats, Ints
from upliftrec.data.lists import Candidates
from upliftrec.dose.regression import Column
from upliftrec.dose.rows import SlateRows
from upliftrec.dose.terms.base import BASELINE, SEQUENTIAL, WITHIN, Offer, Survey, Term
from upliftrec.errors import require

_QUANTILES = [0, 0.02, 0.15, 0.4, 0.6, 0.85, 0.98, 1]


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
        if score is None:
            return None
        is_chance = bool(score.min() > 0 and score.max() < 1)
        knots = np.unique(np.quantile(cls(np.zeros(0), is_chance, 0).scale(score), _QUANTILES))
        body = float(np.ptp(knots[1:-1] if len(knots) > 4 else knots))
        return cls(knots, is_chance, body) if len(knots) > 1 else None

    def scale(self, score: Floats) -> Floats:
        if not self.is_chance:
            return np.asarray(score, float)
        chance = np.clip(score, 1e-12, 1 - 1e-12, dtype=float)
        return np.log(chance / (1 - chance))

    def prior(self) -> Floats:
        """A slope, and a change in it at each inner knot, away from the middle."""
        at = (self.knots - np.median(self.knots)) / self.body
        at = np.sign(at) * np.minimum(np.abs(at), 2 + np.log1p(np.abs(at)))  # Tames outliers.
        bends = [np.maximum((at - knot) * (np.sign(knot) or 1), 0) for knot in at[1:-1]]
        return np.column_stack([10 * at, *bends])

    def columns(self, rows: SlateRows) -> list[Column]:
        if rows.log.score is None:
            return []
        below, onward = self._locate(rows.log.score)
        return [(below, 1 - onward), (below + 1, onward)]

    def rising(self, weights: Floats) -> Floats:
        """The nearest line that never falls, so that the ranker's order stands."""
        widths = np.diff(self.knots)
        overall = np.ptp(weights[1:-1] if len(weights) > 4 else weights) / self.body
        slopes = np.maximum(np.diff(weights) / widths, overall / 10)
        if len(slopes) > 3:  # Few rows lie in the lowest part, which most candidates lie beyond.
            slopes[0] = max(slopes[0], slopes[1])
        line = np.r_[0, np.cumsum(slopes * widths)]
        return line + np.median(weights - line)

    def log_value(self, weights: Floats, offer: Offer) -> Floats:
        below, onward = self._locate(offer.candidates.score)
        return weights[below] * (1 - onward) + weights[below + 1] * onward

    def recognises(self, candidates: Candidates) -> Bools:
        """For each user, whether their scores look like the log's rather than another ranker's."""
        if not len(candidates.score):
            return np.zeros(len(candidates.indptr) - 1, bool)
        starts = np.minimum(candidates.indptr[:-1], len(candidates.score) - 1)
        best, worst = (self.scale(candidates.score[x]) for x in (starts, candidates.indptr[1:] - 1))
        inside = (best > self.knots[0]) & (best < self.knots[-1] + self.body / 2)
        return inside & (best - worst > self.body / 50)

    def _locate(self, score: Floats) -> tuple[Ints, Floats]:
        at, knots = self.scale(score), self.knots
        below = np.searchsorted(knots[1:-1], at)
        return below, np.clip((at - knots[below]) / np.diff(knots)[below], -1e3, 1e3)

    def check(self) -> None:
        require(
            self.knots.ndim == 1 and 1 < len(self.knots) < 100 and self.body > 0,
            "the score's scale",
        )
        require(
            np.isfinite(self.knots).all() and np.diff(self.knots).min() > 0, "the score's scale"
        )
