"""What a logged score means in clicks, and the interests that its ranker misses."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from upliftrec._native.arrays import Bools, Floats, Ints
from upliftrec.data.impressions import Impressions
from upliftrec.data.lists import Candidates
from upliftrec.dose.controls import Controls
from upliftrec.dose.preferences.model import Response
from upliftrec.dose.preferences.scoring import row_means
from upliftrec.dose.preferences.users import LEVEL, VARIANCE, Rows, Users
from upliftrec.errors import require


@dataclass(frozen=True)
class ScoreScale:
    """A rising line from scores to log-multipliers of the click rate."""

    knots: Floats
    effect: Floats

    @classmethod
    def of(cls, place: Controls) -> Self | None:
        """None where the log has no score, or a higher score does not mean more clicks."""
        knots, effect = place.score_knots, place.score_weights
        if len(knots) < 2:
            return None
        # Few rows lie in the tails, so there the line goes on as it does beside them.
        body = slice(1, -1) if len(knots) > 4 else slice(None)
        slopes = np.diff(effect[body]) / np.diff(knots[body])
        overall = np.average(slopes, weights=np.diff(knots[body]))
        if overall <= 0:
            return None
        slopes = np.pad(np.maximum(slopes, overall / 10), int(len(knots) > 4), "edge")
        rising = np.r_[0, np.cumsum(slopes * np.diff(knots))]
        return cls(knots, rising - np.median(rising))

    def __call__(self, score: Floats) -> Floats:
        slope = (self.effect[-1] - self.effect[-2]) / (self.knots[-1] - self.knots[-2])
        beyond = slope * np.maximum(score - self.knots[-1], 0)
        return np.clip(np.interp(score, self.knots, self.effect) + beyond, -10, 10)

    def adjust(self, rows: Rows, log: Impressions) -> Rows:
        assert log.score is not None
        return rows._replace(multiplier=rows.multiplier * np.exp(self(log.score), dtype=np.float32))

    def recognises(self, candidates: Candidates) -> Bools:
        """For each user, whether their scores look like the log's rather than another ranker's."""
        if not len(candidates.score):
            return np.zeros(len(candidates.indptr) - 1, bool)
        starts = np.minimum(candidates.indptr[:-1], len(candidates.score) - 1)
        best, worst = candidates.score[starts], candidates.score[candidates.indptr[1:] - 1]
        low, high = self.knots[[0, -1]]
        body = np.ptp(self.knots[1:-1] if len(self.knots) > 4 else self.knots)
        return (best > low) & (best < high + body / 2) & (best - worst > body / 50)

    def check(self) -> None:
        require(self.knots.ndim == 1 and self.knots.shape == self.effect.shape, "the score's scale")
        require(len(self.knots) > 1 and np.isfinite(self.effect).all(), "the score's scale")
        require((np.diff(self.knots) > 0).all(), "the score's scale")


@dataclass(frozen=True)
class Ranker:
    scale: ScoreScale
    response: Response
    """Levels fitted with the score's effect divided out."""
    trust: float
    """How much of those levels held up on held-out rows."""

    def values(self, missed: Users, candidates: Candidates, group: Ints, strength: float) -> Floats:
        """Each row's expected outcome, up to a factor per user."""
        # The ranker gets the benefit of the doubt: only what exceeds a standard error counts.
        level = missed.interest[:, LEVEL] - self.response.prior.mean.mean()
        level = np.sign(level) * np.maximum(
            np.abs(level) - np.sqrt(missed.interest[:, VARIANCE]), 0
        )
        level = row_means(level, candidates.indptr, candidates.categories, group)
        return np.exp(self.scale(candidates.score) + strength * self.trust * level)
