"""The response model's shared state, and folding users into it.

    E[outcome] = multiplier × link(mean level of the item's categories + taste · item vector)

The link is logistic for clicks and exponential for rewards. Lane 0 of an item's vector is its
quality, and lane 0 of every taste is 1.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from upliftrec._native.arrays import Floats, Ints
from upliftrec._native.simd import WIDTH
from upliftrec.data.catalog import Catalog, Membership
from upliftrec.dose.preferences.interest import Prior
from upliftrec.dose.preferences.items import feature_matrix
from upliftrec.dose.preferences.sweep import Totals, update_users
from upliftrec.dose.preferences.users import Rows, Users
from upliftrec.errors import require

_FOLD_IN_STEPS = 6
_NO_RESIDUALS = np.zeros((0, 2), np.float32)
_NO_TOTALS = Totals(np.zeros((0, 3, WIDTH), np.float32), np.zeros(2), np.zeros((4, 3)))
_NOBODY = np.zeros((0, 0, 0), np.float32)


@dataclass(frozen=True)
class Response:
    prior: Prior
    vectors: Floats
    """Items by 2 by `WIDTH` (float32): means and variances. The last is any unknown item's."""
    rank: int
    """How many lanes after the first carry taste."""
    feature_weights: Floats
    bounded: bool
    """Whether outcomes are clicks, which take the logistic link."""
    noise: float = 1.0
    """How many times noisier a row is than the link's own distribution implies."""
    taste_scale: float = 1.0
    """How much of the fitted taste held up on held-out rows."""

    def vectors_of(self, items: Ints, catalog: Catalog) -> Floats:
        """The vectors of some of today's items. New ones get what their features suggest."""
        fitted = len(self.vectors) - 1
        vectors = self.vectors.take(np.minimum(items, fitted), 0)
        if len(self.feature_weights) and catalog.n_items > fitted:
            new = np.flatnonzero((items >= fitted) & (items < catalog.n_items))
            features = catalog.features.take(items[new])
            described = features.lengths > 0
            matrix = feature_matrix(features, len(self.feature_weights))
            vectors[new[described], 0] = (matrix @ self.feature_weights)[described]
        return vectors

    def with_items(self, items: Ints, catalog: Catalog) -> Self:
        """The model whose item k is `items[k]` of today's catalogue."""
        vectors = np.concatenate([self.vectors_of(items, catalog), self.vectors[-1:]])
        return replace(self, vectors=vectors)

    def with_quality(self, added: Floats) -> Self:
        """With `added` on the quality of each item, and last of unknown ones."""
        vectors = self.vectors.copy()
        vectors[:, 0, 0] += added
        return replace(self, vectors=vectors)

    def fold_in(self, rows: Rows, groups: Membership, vectors: Floats, users: Users) -> None:
        """Update the first `users` in place, given `rows` as well as whatever made them."""
        update_users(
            rows, groups.set_of, groups.sets.indptr, groups.sets.values, vectors, self.rank,
            self.prior.table, self.prior.by_band, self.bounded, float(self.noise), False,
            _FOLD_IN_STEPS, users.interest, users.taste, users.group, users.band,
            users.interest.copy(), users.taste.copy(), _NO_TOTALS, _NO_RESIDUALS,
        )  # fmt: skip

    def sweep(
        self,
        rows: Rows,
        groups: Membership,
        users: Users,
        steps: int = 1,
        *,
        hold_out: bool = False,
        count: bool = False,
        residuals: Floats | None = None,
    ) -> Totals:
        """Update `users` in place. With `count`, also add up what the shared state learns from.

        `residuals` (rows by 2), if given, receives each row's slope and curvature.
        """
        totals = Totals(
            np.zeros((len(groups.set_of) if count else 0, 3, WIDTH), np.float32),
            np.zeros(2),
            np.zeros((4, 3)),
        )
        update_users(
            rows, groups.set_of, groups.sets.indptr, groups.sets.values, self.vectors, self.rank,
            self.prior.table, self.prior.by_band, self.bounded, float(self.noise), hold_out, steps,
            users.interest, users.taste, users.group, users.band, _NOBODY, _NOBODY, totals,
            _NO_RESIDUALS if residuals is None else residuals,
        )  # fmt: skip
        return totals

    def check(self) -> None:
        vectors = self.vectors
        require(vectors.shape[1:] == (2, WIDTH) and vectors.dtype == np.float32, "item vectors")
        require(len(vectors) and np.abs(vectors).max() < 1e6, "item vectors")
        require(0 <= self.rank < WIDTH and self.noise > 0, "response settings")
        require(self.feature_weights.shape[1:] == (WIDTH,), "feature weights")
