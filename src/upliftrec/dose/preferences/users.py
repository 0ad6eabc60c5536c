"""The response model's state for each user, and the rows that it learns from."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from upliftrec._native.arrays import Bools, Floats, Ints, Real
from upliftrec._native.jit import step
from upliftrec._native.simd import WIDTH
from upliftrec.dose.preferences.interest import NO_BAND, Prior
from upliftrec.errors import require

LEVEL, VARIANCE, PRECISION, EVIDENCE = range(4)
"""Rows of `Users.interest`: the posterior, then what the user's outcomes say without the prior."""
TASTE, TASTE_PRECISION = range(2)


@dataclass(frozen=True)
class Users:
    interest: Floats
    """Users by 4 by categories (float32)."""
    taste: Floats
    """Users by 2 by `WIDTH` (float32)."""
    group: Ints
    """Each user's likeliest segment of the prior (int32)."""
    band: Ints
    """Users by categories: exposure, or `NO_BAND` where it is not taken as a hint (int8)."""

    @classmethod
    def unseen(cls, prior: Prior, count: int, band: Ints | None = None) -> Self:
        interest = np.zeros((count, 4, len(prior.covariance)), np.float32)
        interest[:, LEVEL], interest[:, VARIANCE] = prior.mean, np.diag(prior.spread)
        taste = np.zeros((count, 2, WIDTH), np.float32)
        taste[:, TASTE, 0] = 1
        band = np.full((count, len(prior.mean)), NO_BAND, np.int8) if band is None else band
        return cls(interest, taste, np.full(count, prior.weights.argmax(), np.int32), band)

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def take(self, users: Ints) -> Self:
        return type(self)(*[column.take(users, 0) for column in vars(self).values()])

    def check(self) -> None:
        count, n = self.band.shape
        require(self.interest.shape == (count, 4, n) and self.group.shape == (count,), "interests")
        require(self.taste.shape == (count, 2, WIDTH), "tastes")
        for values in (self.interest, self.taste):
            require(
                values.dtype == np.float32 and np.abs(values).max(initial=0) < 1e15, "user values"
            )
        require(self.interest[:, VARIANCE : PRECISION + 1].min(initial=0) >= 0, "variances")
        require(self.group.dtype == np.int32 and (self.group >= 0).all(), "segments")
        require(self.band.dtype == np.int8 and (self.band.view(np.uint8) <= NO_BAND).all(), "bands")


class Rows(NamedTuple):
    """A block of impressions as the response model reads them (float32 throughout)."""

    indptr: Ints
    item: Ints
    outcome: Floats
    multiplier: Floats
    """What is already known to have scaled this row: its share, its place, a ranker's score."""
    weight: Floats
    """How much the row counts toward the user's levels. At 0 it counts toward nothing."""
    held_out: Bools
    offset: Floats = np.zeros(0, np.float32)
    """What is already known to have added to each row's log-odds, or no entries."""


@step
def expected_level(mean: float, variance: float, bounded: bool) -> float:
    """The level whose click rate is the posterior mean click rate, to second order."""
    if not bounded:
        return mean + variance / 2
    # A rational stand-in for tanh(mean / 2), which would cost more than all the rest.
    return mean - mean / np.sqrt(mean * mean + 3) * variance / (2 + variance / 2)


@step
def fast_exp(x: float) -> Real:
    """exp to four digits, for x within ±20. Unlike the library's, loops over it vectorise."""
    one, y = (
        np.float32(1),
        min(max(np.float32(x), np.float32(-20)), np.float32(20)) / np.float32(64),
    )
    power = one
    for k in range(5, 0, -1):
        power = one + power * y / np.float32(k)
    for _ in range(6):
        power *= power
    return power
