"""A prior over each user's log-levels, learned across users: Gaussians that share a covariance.

A category that a user was never shown gets its level from the users whom they resemble.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from upliftrec.core.arrays import Floats
from upliftrec.core.jit import kernel
from upliftrec.core.lanes import WIDTH, load, store
from upliftrec.core.state import require, saved
from upliftrec.core.threads import map_threads, spans

_STEP = 1.7  # EM creeps, so each of its steps is lengthened.


@saved("response.prior")
@dataclass(frozen=True)
class Prior:
    weights: Floats
    """Each group's share of users. There are at most `WIDTH` groups."""
    means: Floats
    """Groups by categories."""
    covariance: Floats

    @classmethod
    def around(cls, levels: Floats) -> Self:
        return cls(np.ones(1), levels[None], 0.25 * np.eye(len(levels)) + 0.1)

    @property
    def mean(self) -> Floats:
        return self.weights @ self.means

    @cached_property
    def table(self) -> Floats:
        """For `condition`: a row per category of the groups' means, then its covariances."""
        n = len(self.covariance)
        table = np.zeros((n + 1, WIDTH * (2 + (n - 1) // WIDTH)), np.float32)
        table[:n, : len(self.weights)] = self.means.T
        table[:n, WIDTH : WIDTH + n] = self.covariance
        table[n, :WIDTH] = -1e30
        table[n, : len(self.weights)] = np.log(self.weights)
        return table

    def check(self) -> None:
        groups, n = self.means.shape
        require(self.weights.shape == (groups,) and 0 < groups <= WIDTH, "user groups")
        require(self.covariance.shape == (n, n) and (self.weights > 0).all(), "the prior")
        require(np.isfinite(self.table).all(), "the prior")


@kernel
def condition(prior: Floats, precision: Floats, evidence: Floats, work: Floats) -> int:
    """Leave in `work` the prior's table given one user's evidence, and return their likeliest group.

    Category c was observed as `evidence[c] / precision[c]`. The last row of `work` starts with the
    groups' probabilities. Each observation is one Kalman update, which serves all groups at once.
    """
    n, runs = len(precision), prior.shape[1] // WIDTH
    for k in range((n + 1) * runs):
        store(work, k, load(prior, k))
    for c in range(n):
        if precision[c] < 1e-6:
            continue
        gain = precision[c] / (1 + precision[c] * work[c, WIDTH + c])
        miss = load(work, c * runs) - evidence[c] / precision[c]
        store(work, n * runs, load(work, n * runs) - 0.5 * gain * miss * miss)
        for turn in range(n):
            row = turn + c + 1 - (n if turn + c + 1 >= n else 0)  # Row c is needed until last.
            pull = gain * work[row, WIDTH + c]
            store(work, row * runs, load(work, row * runs) - pull * miss)
            for k in range(1, runs):
                at = row * runs + k
                store(work, at, load(work, at) - pull * load(work, c * runs + k))

    best = 0
    for group in range(WIDTH):
        best = group if work[n, group] > work[n, best] else best
    top, mass = work[n, best], 0.0
    for group in range(WIDTH):
        work[n, group] = np.exp(work[n, group] - top) if work[n, group] > top - 20 else 0
        mass += work[n, group]
    store(work, n * runs, load(work, n * runs) * (1 / mass))
    return best


def learn_prior(prior: Prior, precision: Floats, evidence: Floats, rounds: int) -> Prior:
    """EM on users' evidence. Means and correlations are shrunk as far as the data is thin."""
    n_users, n = precision.shape
    # A user tells about one covariance entry only as far as both categories were observed.
    doubt = 1.5 * n / n_users
    for _ in range(rounds):
        table = prior.table
        parts = list(
            map_threads(
                lambda rows, table=table: _moments(table, precision[rows], evidence[rows]),  # type: ignore[misc]
                spans(n_users, max(1000, -(-n_users // 4))),
            )
        )
        moments, users = sum(part[0] for part in parts), np.vstack([part[1] for part in parts])
        groups = len(prior.weights)
        sizes, sums = moments[n, :groups] + 1e-6, moments[:n, :groups].T
        centre = sums.sum(0) / n_users
        means = (sums + centre) / (sizes + 1)[:, None]
        second = moments[:n, WIDTH : WIDTH + n] + users.T.astype(float) @ users
        spread = (second - means.T @ sums - sums.T @ means + (means.T * sizes) @ means) / n_users
        spread += doubt / (1 + doubt) * (_exchangeable(spread) - spread)
        prior = Prior(
            (sizes + 1) / (sizes + 1).sum(),
            prior.means + _STEP * (means - prior.means),
            _positive(prior.covariance + _STEP * (spread - prior.covariance)),
        )
    return prior


def split_prior(prior: Prior, levels: Floats, groups: int, seed: int) -> Prior:
    """Start a mixture from a few rounds of Lloyd's algorithm on the users' levels."""
    means = levels[np.random.default_rng(seed).choice(len(levels), groups, replace=False)]
    member = np.ones((len(levels), groups))
    for _ in range(10):
        nearest = (levels @ means.T - (means**2).sum(1) / 2).argmax(1)
        member = np.eye(groups)[nearest]
        means = (member.T @ levels + prior.mean) / (member.sum(0) + 1)[:, None]
    weights = (member.sum(0) + 1) / (len(levels) + groups)
    between = ((means - prior.mean).T * weights) @ (means - prior.mean)
    return Prior(weights, means, _positive(prior.covariance - between))


def _exchangeable(covariance: Floats) -> Floats:
    """The same mean variance and mean covariance, with no category special."""
    n, variance = len(covariance), np.diag(covariance).mean()
    shared = (covariance.sum() - n * variance) / max(n * (n - 1), 1)
    return shared + (variance - shared) * np.eye(n)


def _positive(covariance: Floats) -> Floats:
    sizes, directions = np.linalg.eigh(covariance)
    return (directions * np.clip(sizes, 1e-4, 9 * len(sizes))) @ directions.T


@kernel
def _moments(prior: Floats, precision: Floats, evidence: Floats) -> tuple[Floats, Floats]:
    """Sums of the users' tables, weighted by group, and a root of their means' second moment."""
    n = precision.shape[1]
    sums, work = np.zeros(prior.shape), np.empty_like(prior)
    roots, used = np.empty((len(precision) * WIDTH, n), np.float32), 0
    for user in range(len(precision)):
        condition(prior, precision[user], evidence[user], work)
        mass = 0.0
        for group in range(WIDTH):
            mass += work[n, group] if work[n, group] > 0.01 else 0
        for group in range(WIDTH):
            if work[n, group] > 0.01:
                chance = work[n, group] / mass
                sums[n, group] += chance
                for c in range(n):
                    sums[c, group] += chance * work[c, group]
                    roots[used, c] = np.sqrt(chance) * work[c, group]
                used += 1
        for c in range(n):
            for k in range(WIDTH, prior.shape[1]):
                sums[c, k] += work[c, k]
    return sums, roots[:used]
