"""Tell a rising curve from a mood.

A mood that the ranker senses raises a category's share and its clicks together, just as bingeing
would. But a mood also makes the clicks of one slate fall in one category more often than the user's
lasting interests explain. That shows wherever a slate can have several clicks.
"""

from typing import NamedTuple

import numpy as np

from upliftrec._native.arrays import Floats
from upliftrec.dose.rows import SlateRows, cell_sums

_FEWEST_PAIRS = 30


class Pairs(NamedTuple):
    """Sums over pairs of rows in a slate, of one category and then of two.

    Each has the second row's clicks and then its expected clicks, weighted by the first row's
    clicks and then by its weight. Their odds ratio is how far clicks come together.
    """

    counts: Floats
    products: Floats
    """Of each user's counts, for errors clustered by user."""

    def variance(self) -> tuple[float, float]:
        """The variance of a mood, in log-odds, and its error. The error is infinite if unknown."""
        if self.counts[::4].min() < _FEWEST_PAIRS or self.counts.min() <= 0:
            return 0.0, np.inf
        # Pairs in two categories take out whatever lifts a whole slate.
        sign = np.array([1, -1, -1, 1, -1, 1, 1, -1])
        gradient = sign / self.counts
        variance = max(gradient @ self.products @ gradient, 1 / self.counts[0])
        return float(sign @ np.log(self.counts)), float(np.sqrt(variance))


def count_pairs(rows: SlateRows, log_weight: Floats) -> Pairs:
    """A row's expected click comes from its user's other slates, so interests cancel exactly."""
    log, slates = rows.log, rows.slates.indptr
    category = rows.category[rows.slates.categories.indptr[:-1]]
    weight = rows.weights_from(log_weight)
    here, clicks_here = (cell_sums(slates, category, x) for x in (weight, log.outcome))
    elsewhere = cell_sums(log.indptr, category, weight) - here
    known = elsewhere > here
    rate = (cell_sums(log.indptr, category, log.outcome) - clicks_here) / (elsewhere + 1e-30)
    clicks, expected = log.outcome * known, np.where(known, weight * rate, 0)

    user, sums = log.user, []
    same = [cell_sums(slates, category, x) - x for x in (clicks, expected)]
    other = [
        rows.by_slate(x)[rows.slate] - x - y for x, y in zip((clicks, expected), same, strict=True)
    ]
    for second in (same, other):
        for first in (clicks, weight * known):
            sums += [np.bincount(user, first * x / 2, log.n_users) for x in second]
    by_user = np.array(sums, float)
    return Pairs(by_user.sum(1), by_user @ by_user.T)
