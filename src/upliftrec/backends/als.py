"""Alternating least squares (Hu, Koren and Volinsky 2008), trained by `implicit`."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from pydantic import Field
from threadpoolctl import threadpool_limits

from upliftrec._native.arrays import Floats, Ints
from upliftrec._native.jit import kernel
from upliftrec._native.threads import map_threads, spans, thread_count
from upliftrec.backends.factors import Factors, click_matrix
from upliftrec.data.ragged import Ragged
from upliftrec.data.training import Training
from upliftrec.errors import require
from upliftrec.progress import track
from upliftrec.settings import Settings


class ALS(Settings):
    """Matrix factorisation of who clicked what."""

    factors: int = Field(default=32, ge=1, le=2048)
    """The length of each user's and item's vector."""
    regularization: float = Field(default=10.0, gt=0)
    """The penalty on the vectors' squared length."""
    confidence: float = Field(default=5.0, ge=1)
    """The weight of a click, where every other pair weighs 1 (`alpha` in `implicit`)."""
    iterations: int = Field(default=15, ge=1, le=10_000)
    """Passes over the users and the items."""

    def fit(self, data: Training) -> "AlsFactors":
        from implicit.cpu.als import AlternatingLeastSquares

        clicked = data.log.clicked()
        passes = track(range(self.iterations), "Fitting ALS", self.iterations)
        with threadpool_limits(1, "blas"):
            model = AlternatingLeastSquares(
                factors=self.factors,
                regularization=self.regularization,
                alpha=self.confidence,
                iterations=self.iterations,
                num_threads=thread_count(),
                random_state=data.seed,
            )
            next(passes)
            clicks = click_matrix(clicked, data.catalog.n_items)
            model.fit(clicks, show_progress=False, callback=lambda *_: next(passes, None))
            fitted = AlsFactors(
                model.user_factors,
                model.item_factors,
                regularization=self.regularization,
                confidence=self.confidence,
            )
            # Solving the users once more puts them exactly where `embed` puts their histories.
            return replace(fitted, user=fitted.embed(clicked), population=fitted.average_user)


@dataclass(frozen=True)
class AlsFactors(Factors):
    """Factors that can place a new history, with no need of `implicit`."""

    regularization: float = 1.0
    confidence: float = 1.0

    @cached_property
    def _whitened(self) -> tuple[Floats, Floats]:
        """The items in a basis where the part of the system that all users share is the identity.

        Also the way back. A user's system then takes only a few steps of conjugate gradients.
        """
        gram = (self.item.T @ self.item).astype(np.float64)
        spread, axes = np.linalg.eigh(gram)
        basis = (axes / np.sqrt(np.maximum(spread + self.regularization, 1e-9))).astype(np.float32)
        return (self.item @ basis).astype(np.float32, copy=False), np.ascontiguousarray(basis)

    def embed(self, histories: Ragged) -> Floats:
        items, basis = self._whitened
        vectors = np.empty((len(histories), len(basis)), np.float32)

        def solve(span: slice) -> None:
            indptr = histories.indptr[span.start : span.stop + 1]
            _solve(indptr, histories.values, items, basis, float(self.confidence), vectors[span])

        list(map_threads(solve, spans(len(histories), 4096)))
        vectors[histories.lengths == 0] = self.average_user
        return vectors

    def check(self) -> None:
        super().check()
        require(self.regularization >= 0 and self.confidence > 0, "ALS settings")


@kernel
def _solve(
    indptr: Ints, clicked: Ints, items: Floats, basis: Floats, confidence: float, out: Floats
) -> None:
    """For each history Z, solve (I + (confidence - 1) Z'Z) x = confidence Z'1."""
    size = len(basis)
    work = np.empty((4, size), np.float32)
    x, residual, direction, product = work[0], work[1], work[2], work[3]
    for user in range(len(out)):
        history = clicked[indptr[user] : indptr[user + 1]]
        work[:] = 0
        for item in history:
            _add(residual, confidence, items[item])
        _add(direction, 1.0, residual)
        error = _dot(residual, residual)
        enough = error * 1e-9
        for _ in range(2 * size):
            if error <= enough:
                break
            product[:] = 0
            _add(product, 1.0, direction)
            for item in history:
                _add(product, (confidence - 1) * _dot(items[item], direction), items[item])
            step = error / _dot(direction, product)
            _add(x, step, direction)
            _add(residual, -step, product)
            previous, error = error, _dot(residual, residual)
            for k in range(size):
                direction[k] = residual[k] + error / previous * direction[k]
        for k in range(size):
            out[user, k] = _dot(basis[k], x)


@kernel
def _dot(a: Floats, b: Floats) -> float:
    total = np.float32(0)
    for k in range(len(a)):
        total += a[k] * b[k]
    return np.float64(total)


@kernel
def _add(target: Floats, weight: float, source: Floats) -> None:
    single = np.float32(weight)
    for k in range(len(target)):
        target[k] += single * source[k]
