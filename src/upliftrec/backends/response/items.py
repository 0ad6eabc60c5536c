"""Item vectors: quality and taste loadings, shrunk toward what their features suggest."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from upliftrec.core.arrays import Floats
from upliftrec.core.catalog import Catalog
from upliftrec.core.lanes import WIDTH
from upliftrec.core.ragged import Ragged

_STARTING_SPREAD = 0.03
_FAINTEST = 0.004  # A dimension is dropped once this little of users' taste for it is known.


def feature_matrix(features: Ragged, n_features: int) -> Any:
    """Items by one-hot features. Values first seen after the fit are left out."""
    from scipy.sparse import csr_array

    ones = np.ones(len(features.values), np.float32)
    shape = (len(features), max(n_features, features.values.max(initial=0) + 1))
    return csr_array((ones, features.values, features.indptr), shape)[:, :n_features]


@dataclass(frozen=True)
class Items:
    """The items' side of a fit in progress. Arrays are items by lanes, and lane 0 is quality."""

    means: Floats
    variances: Floats
    rank: int
    spread: Floats
    """Each lane's prior variance."""
    exposure: Floats
    """Centred log-impressions. What a ranker showed often tends to be good."""
    exposure_weight: float
    features: Any
    feature_weights: Floats
    feature_spread: Floats
    previous: Floats

    @classmethod
    def blank(cls, catalog: Catalog, impressions: Floats) -> Self:
        zeros = np.zeros((catalog.n_items, WIDTH), np.float32)
        exposure = np.log1p(impressions)
        exposure -= np.average(exposure, weights=impressions)
        exposure = np.maximum(exposure, exposure[impressions > 0].min()).astype(np.float32)
        features = (
            feature_matrix(catalog.features, catalog.n_features) if catalog.n_features else None
        )
        spread = np.full(WIDTH, _STARTING_SPREAD, np.float32)
        spread[0] = 0.15
        weights = np.zeros((catalog.n_features, WIDTH), np.float32)
        return cls(zeros, zeros, 0, spread, exposure, 0.0, features, weights, spread / 3, zeros)

    def with_taste(self, seed: int) -> Self:
        """Open every lane, from a random start."""
        means = np.random.default_rng(seed).standard_normal(self.means.shape, np.float32)
        means *= np.sqrt(_STARTING_SPREAD / 2)
        means[:, 0] = self.means[:, 0]
        return replace(self, means=means, previous=means, rank=WIDTH - 1)

    @property
    def vectors(self) -> Floats:
        return np.stack([self.means, self.variances], 1)

    def updated(self, sums: Floats, learn_spread: bool, momentum: float = 0.0) -> Self:
        """One Newton step from `Totals.items`, and one empirical Bayes step for the priors."""
        precision = sums[:, 1] + sums[:, 2]
        evidence = sums[:, 0] + sums[:, 1] * self.means
        state, centre = self._with_centres(precision, evidence)
        variances = 1 / (precision + 1 / self.spread)
        means = (evidence + centre / self.spread) * variances
        means = self.means + np.clip(means - self.means, -1, 1)
        spread = self.spread.copy()
        lanes = slice(0, self.rank + 1 if learn_spread else 1)
        spread[lanes] = _mackay(means - centre, precision * variances)[lanes]
        means[:, 1:] += momentum * (means - self.previous)[:, 1:]
        means[:, self.rank + 1 :] = variances[:, self.rank + 1 :] = 0
        previous = (means + momentum * self.previous) / (1 + momentum)
        return replace(state, means=means, variances=variances, spread=spread, previous=previous)

    def aligned(self, tastes: Floats, prune: bool) -> tuple[Self, Floats]:
        """Turn the lanes so that users' tastes are uncorrelated, strongest first.

        Items are updated lane by lane, which is only right in such a basis. Returns the matrix
        that turns the users' tastes to match.
        """
        lanes = slice(1, self.rank + 1)
        known, turn = np.linalg.eigh(tastes[0, lanes, lanes] / tastes[0, 0, 0])
        rank = int((known > _FAINTEST).sum()) if prune else self.rank
        matrix = np.zeros((WIDTH, WIDTH), np.float32)
        matrix[0, 0], matrix[lanes, 1 : rank + 1] = 1, turn[:, ::-1][:, :rank]
        squared = matrix**2
        turned = replace(
            self,
            rank=rank,
            means=self.means @ matrix,
            previous=self.previous @ matrix,
            variances=self.variances @ squared,
            spread=np.maximum(self.spread @ squared, 1e-5),
            feature_weights=self.feature_weights @ matrix,
            feature_spread=np.maximum(self.feature_spread @ squared, 1e-5),
        )
        return turned, matrix

    def _with_centres(self, precision: Floats, evidence: Floats) -> tuple[Self, Floats]:
        """Regress the items' evidence on exposure and features, each item by its reliability."""
        damping = 1 / (1 + precision * self.spread)
        weight, target = precision * damping, evidence * damping
        centre = np.zeros_like(weight)
        state = self
        if self.features is not None:
            target_left = target.copy()
            target_left[:, 0] -= weight[:, 0] * self.exposure_weight * self.exposure
            state = self._with_feature_weights(weight, target_left)
            centre = self.features @ state.feature_weights
        left = target[:, 0] - weight[:, 0] * centre[:, 0]
        slope = float(self.exposure @ left / (self.exposure**2 @ weight[:, 0] + 100))
        centre[:, 0] += slope * self.exposure
        return replace(state, exposure_weight=slope), centre

    def _with_feature_weights(self, weight: Floats, target: Floats) -> Self:
        """A few rounds of conjugate gradients on every lane's ridge regression at once."""
        features, ridge = self.features, 1 / self.feature_spread
        mass = features.T @ weight

        def apply(x: Floats) -> Floats:
            return features.T @ (weight * (features @ x)) + ridge * x

        solution = self.feature_weights
        residual = features.T @ target - apply(solution)
        direction = residual / (mass + ridge)
        size = (residual * direction).sum(0)
        for _ in range(4):
            image = apply(direction)
            step = size / ((direction * image).sum(0) + 1e-20)
            solution, residual = solution + step * direction, residual - step * image
            scaled = residual / (mass + ridge)
            size, last = (residual * scaled).sum(0), size
            direction = scaled + size / (last + 1e-20) * direction
        spread = _mackay(solution, mass / (mass + ridge))
        return replace(self, feature_weights=solution, feature_spread=spread)


def _mackay(values: Floats, determined: Floats) -> Floats:
    """Each lane's prior variance: its sum of squares over the number of well-determined values."""
    squares = np.einsum("ik,ik->k", values, values) + 0.5 * _STARTING_SPREAD
    return np.clip(squares / (determined.sum(0) + 0.5), 1e-4, 4).astype(np.float32)
