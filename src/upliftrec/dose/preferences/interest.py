"""A prior over each user's log-levels, learned across users: Gaussians that share a covariance.

A category that a user was never shown gets its level from the users whom they resemble. What they
were shown is a hint as well, both of their segment and of each level, worth whatever the log says.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from upliftrec._native.arrays import Floats, Ints
from upliftrec._native.jit import step
from upliftrec._native.simd import WIDTH, load, store, total
from upliftrec.errors import require

# Bands of the log of a user's impressions in a category over the usual number.
_BAND_EDGES = np.array([-2.0, -1.3, -0.7, -0.2, 0.25, 0.7, 1.2])
BANDS = len(_BAND_EDGES) + 1
NO_BAND = BANDS


def exposure_bands(impressions: Floats, usual_share: Floats) -> Ints:
    """Band each count of `impressions` (users by categories)."""
    usual = impressions.sum(1, keepdims=True) * usual_share
    return np.searchsorted(_BAND_EDGES, np.log((impressions + 0.5) / (usual + 0.5))).astype(np.int8)


@dataclass(frozen=True)
class Prior:
    weights: Floats
    """Each segment's share of users. There are at most `WIDTH` segments."""
    means: Floats
    """Segments by categories."""
    covariance: Floats
    band_chances: Floats
    """Segments by categories by bands: how exposure is spread."""
    band_lift: Floats
    """What exposure adds to a level, by the segment's usual band and the user's own.

    Being shown little of what one's segment is shown a lot of can mean that the ranker missed it,
    so the lift need not fall with exposure.
    """

    @classmethod
    def around(cls, levels: Floats) -> Self:
        n = len(levels)
        chances, lift = np.full((1, n, BANDS), 1 / BANDS), np.zeros((BANDS, BANDS))
        return cls(np.ones(1), levels[None], 0.25 * np.eye(n) + 0.1, chances, lift)

    @cached_property
    def usual_band(self) -> Floats:
        """Segments by categories by bands: weights around the band where most impressions fall."""
        mass = self.band_chances * np.exp(0.5 * np.arange(BANDS))
        centre = mass @ np.arange(BANDS) / mass.sum(2)
        weights = np.exp(-((centre[..., None] - np.arange(BANDS)) ** 2) / 2)
        return weights / weights.sum(2, keepdims=True)

    @cached_property
    def segment_means(self) -> Floats:
        """Segments by categories, averaged over exposure."""
        return self.means + (self.band_chances * (self.usual_band @ self.band_lift)).sum(2)

    @cached_property
    def mean(self) -> Floats:
        return self.weights @ self.segment_means

    @cached_property
    def spread(self) -> Floats:
        """The covariance of levels across all users."""
        apart = self.segment_means - self.mean
        return self.covariance + (apart.T * self.weights) @ apart

    @cached_property
    def table(self) -> Floats:
        """For `condition`: a row per category of room for the segments' means, then covariances."""
        n = len(self.covariance)
        table = np.zeros((n + 1, WIDTH * (2 + (n - 1) // WIDTH)), np.float32)
        table[:n, WIDTH : WIDTH + n] = self.covariance
        table[n, :WIDTH] = -1e30
        table[n, : len(self.weights)] = np.log(self.weights)
        return table

    @cached_property
    def by_band(self) -> Floats:
        """Categories by bands and `NO_BAND` by 2 by `WIDTH`: segments' means and log-chances."""
        table = np.zeros((len(self.covariance), BANDS + 1, 2, WIDTH), np.float32)
        segments = table.transpose(2, 3, 0, 1)[:, : len(self.weights)]
        segments[0, ..., :BANDS] = self.means[..., None] + self.usual_band @ self.band_lift
        segments[0, ..., NO_BAND] = self.segment_means
        segments[1, ..., :BANDS] = np.log(self.band_chances)
        return table

    def check(self) -> None:
        segments, n = self.means.shape
        require(self.weights.shape == (segments,) and 0 < segments <= WIDTH, "segments")
        require(self.covariance.shape == (n, n) and (self.weights > 0).all(), "the prior")
        require(self.band_chances.shape == (segments, n, BANDS), "exposure bands")
        require(self.band_lift.shape == (BANDS, BANDS) and self.band_chances.min() > 0, "bands")
        require(np.isfinite(self.table).all() and np.isfinite(self.by_band).all(), "the prior")


@step
def condition(
    prior: Floats, by_band: Floats, band: Ints, precision: Floats, evidence: Floats, work: Floats
) -> int:
    """Leave in `work` the prior's table given a user's evidence. Returns the likeliest segment.

    Category c was observed as `evidence[c] / precision[c]`. The last row of `work` starts with the
    segments' probabilities. Each observation is one Kalman update, which serves every segment.
    """
    n, runs = len(precision), prior.shape[1] // WIDTH
    fit = load(prior, n * runs)
    for c in range(n):
        store(work, c * runs, load(by_band, 2 * (c * (BANDS + 1) + band[c])))
        fit = fit + load(by_band, 2 * (c * (BANDS + 1) + band[c]) + 1)
        for k in range(c * runs + 1, (c + 1) * runs):
            store(work, k, load(prior, k))
    for c in range(n):
        if precision[c] < 1e-6:
            continue
        gain = precision[c] / (np.float32(1) + precision[c] * work[c, WIDTH + c])
        miss = load(work, c * runs) - evidence[c] / precision[c]
        fit = fit - 0.5 * gain * miss * miss
        for turn in range(n):
            row = turn + c + 1 - (n if turn + c + 1 >= n else 0)  # Row c is needed until last.
            pull = gain * work[np.uint64(row), np.uint64(WIDTH + c)]
            store(work, row * runs, load(work, row * runs) - pull * miss)
            for k in range(1, runs):
                at = row * runs + k
                store(work, at, load(work, at) - pull * load(work, c * runs + k))

    store(work, n * runs, fit)
    best = 0
    for segment in range(WIDTH):
        best = segment if work[n, segment] > work[n, best] else best
    top = work[n, best]
    for segment in range(WIDTH):
        work[n, segment] = np.exp(work[n, segment] - top) if work[n, segment] > top - 6 else 0
    store(work, n * runs, load(work, n * runs) * (1 / total(load(work, n * runs))))
    return best
