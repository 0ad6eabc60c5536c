"""Learn the prior over interests from a sample of users, by EM."""

from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from upliftrec._native.arrays import Floats, Ints
from upliftrec._native.blocks import add
from upliftrec._native.jit import kernel, step
from upliftrec._native.simd import WIDTH, load, store
from upliftrec._native.threads import map_threads, spans
from upliftrec.dose.preferences.interest import BANDS, Prior, condition
from upliftrec.dose.preferences.users import EVIDENCE, PRECISION, Users

_STEP = 1.7  # EM creeps, so each of its steps is lengthened.
# Prior precisions: of a segment's mean, and of a lift.
_MEAN_PULL = 1.0
_LIFT_PULL = 100.0
_MANY_USERS = 3000
# A segment takes 250 users, or as few as 100 if the precisions of their levels add up to this.
_USERS_PER_SEGMENT, _FEWEST_PER_SEGMENT, _PRECISION_PER_SEGMENT = 250, 100, 4000


class _Moments(NamedTuple):
    """Sums over users, each weighted by their segments' probabilities (float32)."""

    second: Floats
    """Laid out like `Prior.table`: second moments of levels' departures from the prior."""
    by_band: Floats
    """Categories by bands by 4 by `WIDTH`: users, and for their mean the gradient, the curvature
    if its category stood alone, and a bound on the curvature when all categories move at once."""


def learn_prior(prior: Prior, users: Users, rounds: int) -> Prior:
    """Means, correlations and hints are shrunk as far as the data is thin."""
    blocks = spans(len(users.group), max(1000, -(-len(users.group) // 2)))
    for _ in range(rounds):

        def moments(rows: slice, prior: Prior = prior) -> _Moments:
            tables = prior.table, prior.by_band
            return _Moments(*_moments(*tables, users.band[rows], users.interest[rows]))

        prior = _improved(prior, reduce(add, map_threads(moments, blocks)))
    return prior


def count_segments(users: Users) -> int:
    """How many segments these users can support. Long histories place a user more exactly."""
    count, precision = len(users.group), users.interest[:, PRECISION].sum(dtype=float)
    informed = min(precision / _PRECISION_PER_SEGMENT, count / _FEWEST_PER_SEGMENT)
    return int(max(count / _USERS_PER_SEGMENT, informed))


def split_prior(prior: Prior, levels: Floats, segments: int, seed: int) -> Prior:
    """Start a mixture from a few rounds of Lloyd's algorithm on the users' levels."""
    levels = levels - levels.mean(0)
    # Segments are for patterns of interest. The covariance already holds how much a user clicks.
    levels -= levels.mean(1, keepdims=True)
    means = levels[np.random.default_rng(seed).choice(len(levels), segments, replace=False)]
    member = np.ones((len(levels), segments))
    for _ in range(10):
        member = np.eye(segments)[(levels @ means.T - (means**2).sum(1) / 2).argmax(1)]
        means = member.T @ levels / (member.sum(0) + 1)[:, None]
    weights = (member.sum(0) + 1) / (len(levels) + segments)
    within = _positive(prior.covariance - (means.T * weights) @ means / 2)
    chances = np.repeat(prior.band_chances, segments, 0)
    return replace(
        prior, weights=weights, means=prior.means + means, covariance=within, band_chances=chances
    )


def _improved(prior: Prior, moments: _Moments) -> Prior:
    segments, n = prior.means.shape
    counts, gradient, alone, bound = moments.by_band.transpose(2, 3, 0, 1)[:, :segments].astype(
        float
    )
    sizes = counts[:, 0].sum(1)
    n_users = sizes.sum()
    spread = moments.second[:n, WIDTH : WIDTH + n] / n_users
    spread = prior.covariance + _STEP * (spread - prior.covariance)
    # EM hardly moves a category that few users were shown, so it follows the others instead.
    known = alone.sum((0, 2)) + 1e-6
    witnesses = (known * np.diag(prior.covariance)) ** 2 / n_users
    own = witnesses / (witnesses + 0.3)
    spread += (_exchangeable(spread, known) - spread) * (
        1 - np.outer(own, own) * n_users / (n + n_users)
    )

    # Means and lifts share one gradient, so each takes half of its Newton step. A step that is
    # less than twice the bound's own cannot diverge.
    curvature = np.maximum(alone, bound / _STEP)
    overall = prior.weights @ prior.means
    grand = np.average(overall, weights=known / (1 + known))
    between = np.average((overall - grand) ** 2, weights=known / (10 + known)) + 0.02
    to_grand = prior.weights[:, None] / between
    pull = _MEAN_PULL * (overall - prior.means) + to_grand * (grand - overall)
    means = prior.means + 0.5 * (gradient.sum(2) + pull) / (
        curvature.sum(2) + _MEAN_PULL + to_grand
    )
    means += 0.5 * (grand - overall) / (1 + between * known) ** 2
    gradient, curvature = (
        np.einsum("gcu,gcb->ub", prior.usual_band, x[..., :BANDS]) for x in (gradient, curvature)
    )
    precision = _LIFT_PULL * min(1, n_users / _MANY_USERS) ** 0.5
    change = 0.5 * (gradient - precision * prior.band_lift) / (curvature + precision)
    counts = counts[..., :BANDS] + 1e-3
    counts = counts + 20 * counts.sum(0) / counts.sum((0, 2))[:, None]
    return Prior(
        (sizes + 1) / (sizes + 1).sum(),
        means,
        _positive(spread),
        counts / counts.sum(2, keepdims=True),
        prior.band_lift + change,
    )


def _exchangeable(covariance: Floats, weight: Floats) -> Floats:
    """The same mean variance and mean covariance, with no category special."""
    pairs = np.outer(weight, weight) - np.diag(weight**2)
    shared = (pairs * covariance).sum() / (pairs.sum() + 1e-30)
    return shared + (np.average(np.diag(covariance), weights=weight) - shared) * np.eye(len(weight))


def _positive(covariance: Floats) -> Floats:
    sizes, directions = np.linalg.eigh(covariance)
    return (directions * np.clip(sizes, 1e-4, 9 * len(sizes))) @ directions.T


@step
def _curvature_bound(posterior: Floats, precision: Floats, c: int) -> float:
    """Gershgorin's bound for row c of one user's Hessian, D - D V D.

    D is their precision and V their posterior covariance. Where levels move together, a long
    history pins down the contrasts between them far more tightly than it does any one level.
    """
    row = np.float32(0)
    for other in range(len(precision)):
        row += abs(np.float32(other == c) - posterior[c, WIDTH + other] * precision[other])
    return precision[c] * row


@kernel
def _moments(prior: Floats, by_band: Floats, band: Ints, interest: Floats) -> tuple[Floats, Floats]:
    n, runs = interest.shape[2], prior.shape[1] // WIDTH
    second, work = np.zeros(prior.shape, np.float32), np.empty(prior.shape, np.float32)
    sums, moved = (
        np.zeros((n, BANDS + 1, 4, WIDTH), np.float32),
        np.zeros(prior.shape[1], np.float32),
    )
    for user in range(len(interest)):
        precision, evidence = interest[user, PRECISION], interest[user, EVIDENCE]
        condition(prior, by_band, band[user], precision, evidence, work)
        chances = load(work, n * runs)
        for c in range(n):
            at, known = 4 * (c * (BANDS + 1) + band[user, c]), precision[c]
            slope = evidence[c] - known * load(work, c * runs)
            store(sums, at, load(sums, at) + chances)
            store(sums, at + 1, load(sums, at + 1) + chances * slope)
            bend = known / (1 + known * prior[c, WIDTH + c])
            store(sums, at + 2, load(sums, at + 2) + chances * bend)
            store(sums, at + 3, load(sums, at + 3) + chances * _curvature_bound(work, precision, c))
            for k in range(c * runs + 1, (c + 1) * runs):
                store(second, k, load(second, k) + load(work, k))
        for segment in range(WIDTH):
            if work[n, segment] > 0:
                for c in range(n):
                    moved[c] = work[c, segment] - by_band[c, band[user, c], 0, segment]
                for c in range(n):
                    for k in range(1, runs):
                        outer = work[n, segment] * moved[c] * load(moved, k - 1)
                        store(second, c * runs + k, load(second, c * runs + k) + outer)
    return second, sums
