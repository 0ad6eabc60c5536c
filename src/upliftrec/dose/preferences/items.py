"""Item vectors: quality and taste loadings, shrunk toward what their features suggest."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from upliftrec._native.arrays import Floats
from upliftrec._native.simd import WIDTH
from upliftrec.data.catalog import Catalog
from upliftrec.data.ragged import Ragged

_STARTING_SPREAD = 0.03
_TASTE_PACE = 0.3
_OVERSHOOT = 1.25  # How far past its best length a step may go. It would diverge from 2.
_MOST_FEATURES, _FEATURE_LANES = 200, 8
_FEATURE_TASTE = 0.45  # The prior spread of a user's liking for one feature value, in log-odds.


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
        return cls(zeros, zeros, 0, spread, exposure, 0.0, features, weights, spread / 3)

    def with_taste(self, loadings: Floats) -> Self:
        """Open a lane for each column of `loadings`."""
        rank = loadings.shape[1]
        means, spread = self.means.copy(), self.spread.copy()
        means[:, 1 : rank + 1] = loadings
        spread[1 : rank + 1] = 2 * (loadings**2).mean(0) + 1e-4
        return replace(self, means=means, spread=spread, rank=rank)

    def with_taste_for_features(self) -> Self:
        """Open lanes for the main contrasts between items' features, with loadings held fixed."""
        count = np.asarray(self.features.sum(0))
        common = np.argsort(-count, kind="stable")[:_MOST_FEATURES]
        values, mean = self.features[:, common], count[common] / len(self.means)
        covariance = (values.T @ values).toarray() / len(self.means) - np.outer(mean, mean)
        contrasts = _FEATURE_TASTE * np.linalg.eigh(covariance)[1][:, ::-1][:, :_FEATURE_LANES]
        # Every item has about as many values, so taking a part of the mean from each centres them.
        contrasts -= mean @ contrasts / max(mean.sum(), 1e-9)
        weights = self.feature_weights.copy()
        weights[common, 1 : contrasts.shape[1] + 1] = contrasts
        return replace(self.with_taste(values @ contrasts), feature_weights=weights)

    def without_taste(self) -> Self:
        only_quality = (np.arange(WIDTH) == 0).astype(np.float32)
        kept = {
            "means": self.means,
            "variances": self.variances,
            "feature_weights": self.feature_weights,
        }
        return replace(self, rank=0, **{name: x * only_quality for name, x in kept.items()})

    def updated(self, sums: Floats, curvature_along: Callable[[Floats], Floats]) -> Self:
        """One Newton step from `Totals.items`, and one empirical Bayes step for the priors.

        The sums hold only the diagonal of an item's Hessian. If few users saw the item, its lanes
        all explain the same residuals, and together they overshoot. So the step is tried first, and
        the diagonal is raised to the true curvature along it, which `curvature_along` measures.
        """
        trial = self._stepped(sums, 1.0)
        if not self.rank:
            return trial
        change = trial.means - self.means
        assumed = np.einsum("ik,ik,ik->i", sums[:, 1], change, change)
        excess = curvature_along(change) / (_OVERSHOOT * assumed + 1e-20)
        return self._stepped(sums, np.maximum(excess, 1)[:, None])

    def _stepped(self, sums: Floats, damping: Floats | float) -> Self:
        used = self.rank + 1
        gradient, curvature, blur = sums[:, :, :used].transpose(1, 0, 2)
        precision, damped = curvature + blur, damping * curvature + blur
        evidence = gradient + damping * curvature * self.means[:, :used]
        state, centre = self._with_centres(damped, evidence)
        means, variances, spread = (
            np.zeros_like(self.means),
            np.zeros_like(self.means),
            self.spread.copy(),
        )
        variances[:, :used] = 1 / (precision + 1 / spread[:used])
        best = (evidence + centre / spread[:used]) / (damped + 1 / spread[:used])
        means[:, :used] = self.means[:, :used] + np.clip(best - self.means[:, :used], -1, 1)
        learned = _mackay(means[:, :used] - centre, precision * variances[:, :used])
        # Taste and loadings shrink each other, so full steps for their spread would collapse it.
        spread[:used] *= (learned / spread[:used]) ** np.r_[1, np.full(self.rank, _TASTE_PACE)]
        return replace(state, means=means, variances=variances, spread=spread)

    def _with_centres(self, precision: Floats, evidence: Floats) -> tuple[Self, Floats]:
        """Regress the items' evidence on exposure and features, each item by its reliability."""
        damping = 1 / (1 + precision * self.spread[: precision.shape[1]])
        weight, target = precision * damping, evidence * damping
        centre = np.zeros_like(weight)
        state = self
        if self.features is not None:
            target_left = target.copy()
            target_left[:, 0] -= weight[:, 0] * self.exposure_weight * self.exposure
            state = self._with_feature_weights(weight, target_left)
            centre = self.features @ state.feature_weights[:, : weight.shape[1]]
        left = target[:, 0] - weight[:, 0] * centre[:, 0]
        slope = float(self.exposure @ left / (self.exposure**2 @ weight[:, 0] + 100))
        centre[:, 0] += slope * self.exposure
        return replace(state, exposure_weight=slope), centre

    def _with_feature_weights(self, weight: Floats, target: Floats) -> Self:
        """A few rounds of conjugate gradients on every lane's ridge regression at once."""
        used = weight.shape[1]
        features, ridge = self.features, 1 / self.feature_spread[:used]
        mass = features.T @ weight

        def apply(x: Floats) -> Floats:
            return features.T @ (weight * (features @ x)) + ridge * x

        solution = self.feature_weights[:, :used]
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
        weights, spread = self.feature_weights.copy(), self.feature_spread.copy()
        weights[:, :used], spread[:used] = solution, _mackay(solution, mass / (mass + ridge))
        return replace(self, feature_weights=weights, feature_spread=spread)


def _mackay(values: Floats, determined: Floats) -> Floats:
    """Each lane's prior variance: its sum of squares over the number of well-determined values."""
    squares = np.einsum("ik,ik->k", values, values) + 0.5 * _STARTING_SPREAD
    return np.clip(squares / (determined.sum(0) + 0.5), 1e-4, 4).astype(np.float32)
