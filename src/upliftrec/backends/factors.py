"""The fitted form of every backend whose score is an inner product."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from upliftrec._native.arrays import Floats, Ints
from upliftrec.data.ragged import Ragged
from upliftrec.errors import require


@dataclass(frozen=True)
class Factors:
    """Scores are `user @ item.T` (float32), through the logistic function if `logistic`."""

    user: Floats
    item: Floats
    logistic: bool = False
    dimensions: int | None = None
    """How many leading columns are the embedding. Any others carry biases."""
    population: Floats | None = None
    """The vector of user -1. None means the users' mean."""

    @cached_property
    def average_user(self) -> Floats:
        return self.user.mean(0) if self.population is None else self.population

    def rows(self, users: Ints) -> Floats:
        """A new array of the users' vectors, biases included."""
        vectors = self.user[users]
        if (users < 0).any():
            vectors[users < 0] = self.average_user
        return vectors

    def score(self, users: Ints) -> Floats:
        return self.link(self.rows(users) @ self.item.T)

    def link(self, scores: Floats) -> Floats:
        """Turn inner products into scores, in place."""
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
        require(len(self.user) and self.average_user.shape == self.item.shape[1:], "factor shapes")
        require(self.user.dtype.kind == self.item.dtype.kind == "f", "factor types")


@dataclass(frozen=True)
class MeanFactors(Factors):
    """Places a history at the mean of its items' vectors, which any embedding allows."""

    def embed(self, histories: Ragged) -> Floats:
        sums = click_matrix(histories, len(self.item)) @ self.item_vectors()
        return sums / np.maximum(histories.lengths, 1).astype(np.float32)[:, None]


def click_matrix(clicked: Ragged, n_items: int) -> Any:
    """A SciPy CSR matrix with a one for each value of each row."""
    from scipy.sparse import csr_matrix

    ones = np.ones(len(clicked.values), np.float32)
    return csr_matrix((ones, clicked.values, clicked.indptr), shape=(len(clicked), n_items))
