"""The fitted form of every backend whose score is an inner product."""

from dataclasses import dataclass

import numpy as np

from upliftrec.core.arrays import Floats, Ints
from upliftrec.core.ragged import Ragged
from upliftrec.core.state import require, saved


@saved("factors")
@dataclass(frozen=True)
class Factors:
    """Scores are `user @ item.T` (float32), through the logistic function if `logistic`."""

    user: Floats
    item: Floats
    logistic: bool = False
    dimensions: int | None = None
    """How many leading columns are the embedding. Any others carry biases."""

    def score(self, users: Ints) -> Floats:
        vectors = self.user[users]
        if (users < 0).any():
            vectors[users < 0] = self.user.mean(0)
        scores = vectors @ self.item.T
        if self.logistic:
            from scipy.special import expit

            expit(scores, out=scores)
        return scores

    def item_vectors(self) -> Floats:
        return self.item[:, : self.dimensions]

    def user_vectors(self) -> Floats:
        return self.user[:, : self.dimensions]

    def embed(self, histories: Ragged) -> Floats | None:
        return None

    def check(self) -> None:
        require(self.user.ndim == 2 and self.user.shape[1:] == self.item.shape[1:], "factor shapes")
        require(np.isfinite(self.user).all() and np.isfinite(self.item).all(), "factors")
