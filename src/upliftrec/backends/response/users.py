"""The response model's state for each user, and the pass over rows that updates it.

    E[outcome] = multiplier × link(mean level of the item's categories + taste · item vector)

The link is logistic for clicks and exponential for rewards. Lane 0 of an item's vector is its
quality, and lane 0 of every taste is 1. Posteriors are Gaussian, fitted by variational Newton steps.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from upliftrec.backends.response.interest import NO_BAND, Prior, condition
from upliftrec.core.arrays import Bools, Floats, Ints
from upliftrec.core.jit import kernel
from upliftrec.core.lanes import WIDTH, load, store, total
from upliftrec.core.state import require, saved

LEVEL, VARIANCE, PRECISION, EVIDENCE = range(4)
"""Rows of `Users.interest`: the posterior, then what the user's outcomes say without the prior."""
TASTE, TASTE_PRECISION = range(2)
OFFSET_PART, LEVEL_PART, TASTE_PART = 1, 2, 3
"""Parts of a prediction whose worth is measured on held-out rows. Part 0 is a constant."""
_LONGEST_STEP = 1.5


@saved("response.users")
@dataclass(frozen=True)
class Users:
    interest: Floats
    """Users by 4 by categories (float32)."""
    taste: Floats
    """Users by 2 by `WIDTH` (float32)."""
    group: Ints
    """Each user's likeliest group of the prior (int32)."""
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
        return type(self)(*(column[users] for column in vars(self).values()))

    def check(self) -> None:
        count, n = self.band.shape
        require(self.interest.shape == (count, 4, n) and self.group.shape == (count,), "interests")
        require(self.taste.shape == (count, 2, WIDTH), "tastes")
        for values in (self.interest, self.taste):
            require(values.dtype == np.float32 and np.abs(values).max(initial=0) < 1e15, "user values")
        require(self.interest[:, VARIANCE : PRECISION + 1].min(initial=0) >= 0, "variances")
        require(self.group.dtype == np.int32 and (self.group >= 0).all(), "user groups")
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


class Totals(NamedTuple):
    """What one pass adds up for the shared state."""

    items: Floats
    """Items by 3 by `WIDTH`: gradient, curvature, and curvature due to uncertain tastes."""
    tastes: Floats
    """Second moments of the tastes' means, and of their errors."""
    fit: Floats
    """Rows' weight, and their squared Pearson residuals."""
    held_out: Floats
    """Curvature between the parts of a prediction on held-out rows, then the gradient."""


@kernel
def expected_level(mean: float, variance: float, bounded: bool) -> float:
    """The level whose click rate is the posterior mean click rate, to second order."""
    if not bounded:
        return mean + variance / 2
    # A rational stand-in for tanh(mean / 2), which would cost more than all the rest.
    return mean - mean / np.sqrt(mean * mean + 3) * variance / (2 + variance / 2)


@kernel
def update_users(
    rows: Rows, set_of: Ints, set_ptr: Ints, members: Ints, vectors: Floats, rank: int,
    prior: Floats, by_band: Floats, bounded: bool, noise: float, hold_out: bool, steps: int,
    interest: Floats, taste: Floats, group: Ints, band: Ints, earlier: Floats, earlier_taste: Floats,
    totals: Totals,
) -> None:  # fmt: skip
    """Take `steps` steps for each user in place, and add the last to `totals` if it has items.

    `vectors` is items by 2 by `WIDTH`: means and variances. `earlier` and `earlier_taste` are the
    users' states from older rows, or are empty.
    """
    indptr, item, outcome, multiplier, weight, held_out = rows
    n, runs = interest.shape[2], prior.shape[1] // WIDTH
    longest = 0
    for user in range(len(group)):
        longest = max(longest, indptr[user + 1] - indptr[user])
    slope, bend = np.empty(longest, np.float32), np.empty(longest, np.float32)
    level, moved = np.empty(n, np.float32), np.empty(n, np.float32)
    work = np.empty_like(prior)
    # Rows 0 to WIDTH - 1 hold the taste's curvature, and the rest are scratch lanes.
    system = np.empty((WIDTH + 2, WIDTH), np.float32)

    for user in range(len(group)):
        first, count = indptr[user], indptr[user + 1] - indptr[user]
        mine = interest[user]
        for step in range(steps if count or not len(earlier) else 0):
            report = step == steps - 1 and len(totals.items) > 0
            for c in range(n):
                level[c] = expected_level(mine[LEVEL, c], mine[VARIANCE, c], bounded)
                mine[PRECISION, c] = earlier[user, PRECISION, c] if len(earlier) else 0
                mine[EVIDENCE, c] = earlier[user, EVIDENCE, c] if len(earlier) else 0

            liking = load(taste, 2 * user)
            weights = squares = 0.0
            for k in range(count):
                row = first + k
                which = set_of[item[row]]
                low, high = set_ptr[which], set_ptr[which + 1]
                portion, base = np.float32(1) / np.float32(high - low), np.float32(0)
                for j in range(low, high):
                    base += portion * level[members[j]]
                personal = total(liking * load(vectors, 2 * item[row]))
                g, h = _link(base + personal, multiplier[row], outcome[row], bounded)
                counted = np.float32(weight[row] > 0)
                weights += counted
                squares += counted * g * g / h
                g, h = g * counted / np.float32(noise), h * counted / np.float32(noise)
                if hold_out and held_out[row]:
                    if report:
                        personal -= vectors[item[row], 0, 0]
                        _score(totals.held_out, np.log(multiplier[row]), base, personal, g, h)
                    g = h = np.float32(0)
                slope[k], bend[k] = g, h
                for j in range(low, high):
                    c = members[j]
                    mine[PRECISION, c] += portion * weight[row] * h
                    mine[EVIDENCE, c] += portion * weight[row] * (g + h * mine[LEVEL, c])

            group[user] = condition(
                prior, by_band, band[user], mine[PRECISION], mine[EVIDENCE], work
            )
            for c in range(n):
                means, chances = load(work, c * runs), load(work, n * runs)
                mean = total(chances * means)
                between = total(chances * (means - mean) * (means - mean))
                mine[VARIANCE, c] = max(work[c, WIDTH + c], 0) + between
                change = mean - mine[LEVEL, c]
                mine[LEVEL, c] += min(max(change, -_LONGEST_STEP), _LONGEST_STEP)
                moved[c] = expected_level(mine[LEVEL, c], mine[VARIANCE, c], bounded) - level[c]
            for k in range(count):
                which = set_of[item[first + k]]
                for j in range(set_ptr[which], set_ptr[which + 1]):
                    slope[k] -= bend[k] * moved[members[j]] / (set_ptr[which + 1] - set_ptr[which])

            _update_taste(
                item, first, count, slope, bend, vectors, rank, taste, earlier_taste, user, system
            )
            if report:
                totals.fit[0] += weights
                totals.fit[1] += squares
                _add_to_items(
                    item,
                    first,
                    count,
                    slope,
                    bend,
                    vectors,
                    rank,
                    liking,
                    taste,
                    user,
                    system,
                    totals.items,
                    totals.tastes,
                )


@kernel
def _link(eta: float, multiplier: float, outcome: float, bounded: bool) -> tuple[float, float]:
    """The slope and expected curvature of one row's log-likelihood."""
    odds = np.exp(np.float32(min(max(eta, -20), 20)))
    if not bounded:
        return outcome - multiplier * odds, multiplier * odds + np.float32(1e-12)
    missed = np.float32(1) / (np.float32(1) + odds)
    chance = min(multiplier, np.float32(1)) * odds * missed
    scale = missed / (np.float32(1.000001) - chance)
    return (outcome - chance) * scale, chance * missed * scale + np.float32(1e-12)


@kernel
def _score(
    sums: Floats, offset: float, level: float, taste: float, slope: float, bend: float
) -> None:
    values = (1.0, np.float64(offset), np.float64(level), np.float64(taste))
    for a in range(4):
        sums[4, a] += slope * values[a]
        for b in range(4):
            sums[a, b] += bend * values[a] * values[b]


@kernel
def _update_taste(
    item: Ints, first: int, count: int, slope: Floats, bend: Floats, vectors: Floats, rank: int,
    taste: Floats, earlier: Floats, user: int, system: Floats,
) -> None:  # fmt: skip
    """One Newton step under a standard normal prior. Leaves the covariance in `system`."""
    for a in range(WIDTH + 2):
        store(system, a, 0.0)
    if rank == 0:
        return
    gradient, blur = load(system, 0), load(system, 0)
    for k in range(count):
        at = item[first + k]
        vector = load(vectors, 2 * at)
        gradient = gradient + slope[k] * vector
        blur = blur + bend[k] * load(vectors, 2 * at + 1)
        weighted = bend[k] * vector
        for a in range(1, rank + 1):
            store(system, a, load(system, a) + vectors[at, 0, a] * weighted)
    store(system, WIDTH, gradient)
    store(system, WIDTH + 1, blur)
    for a in range(1, rank + 1):
        stiffness = 1 + system[WIDTH + 1, a]
        if len(earlier):
            stiffness += earlier[user, TASTE_PRECISION, a]
            system[WIDTH, a] += (1 + earlier[user, TASTE_PRECISION, a]) * earlier[user, TASTE, a]
        system[WIDTH, a] -= stiffness * taste[user, TASTE, a]
        system[a, a] += stiffness
        system[a, 0] = 0
        taste[user, TASTE_PRECISION, a] = system[a, a] - 1

    for a in range(1, rank + 1):  # Gauss-Jordan inversion in place.
        pivot = 1 / system[a, a]
        row = pivot * load(system, a)
        for b in range(1, rank + 1):
            factor = system[b, a]
            store(system, b, load(system, b) - factor * row)
            system[b, a] = -factor * pivot
        store(system, a, row)
        system[a, a] = pivot
    change = load(system, 0)
    for a in range(1, rank + 1):
        change = change + system[WIDTH, a] * load(system, a)
    size = np.sqrt(total(change * change))
    store(taste, 2 * user, load(taste, 2 * user) + change * (1 / max(1, size / 3)))


@kernel
def _add_to_items(
    item: Ints, first: int, count: int, slope: Floats, bend: Floats, vectors: Floats, rank: int,
    before: Floats, taste: Floats, user: int, covariance: Floats, items: Floats, tastes: Floats,
) -> None:  # fmt: skip
    liking = load(taste, 2 * user)
    store(covariance, WIDTH, 0.0)
    for a in range(1, rank + 1):
        covariance[WIDTH, a] = covariance[a, a]
        store(tastes, a, load(tastes, a) + taste[user, TASTE, a] * liking)
        store(tastes, WIDTH + a, load(tastes, WIDTH + a) + load(covariance, a))
    tastes[0, 0, 0] += 1
    change, square, unsure = liking - before, liking * liking, load(covariance, WIDTH)
    for k in range(count):
        at = item[first + k]
        left = slope[k] - bend[k] * total(change * load(vectors, 2 * at))
        store(items, 3 * at, load(items, 3 * at) + left * liking)
        store(items, 3 * at + 1, load(items, 3 * at + 1) + bend[k] * square)
        store(items, 3 * at + 2, load(items, 3 * at + 2) + bend[k] * unsure)
