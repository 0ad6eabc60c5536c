"""EASE (Steck, 2019): a ridge regression of each item's clicks on every other item's."""

from dataclasses import dataclass

import numpy as np
from pydantic import Field

from upliftrec._native.arrays import Floats, Ints
from upliftrec._native.jit import kernel
from upliftrec._native.threads import spans
from upliftrec.backends.factors import click_matrix
from upliftrec.backends.protocol import NoEmbeddings
from upliftrec.data.ragged import Ragged, offsets
from upliftrec.data.training import Training
from upliftrec.errors import InputError, require
from upliftrec.progress import track
from upliftrec.settings import Settings

_BLOCK = 256
# Small enough that popularity only orders the items about which a history says nothing.
_TIE_BREAK = 1e-6


@dataclass(frozen=True)
class ItemWeights(NoEmbeddings):
    """A user's scores are `base`, plus the weights from each item that the user clicked."""

    clicked: Ragged
    targets: Ragged
    """For each item, the items whose scores a click on it moves."""
    weights: Floats
    """By how much, for each value of `targets` (float32)."""
    base: Floats

    def score(self, users: Ints) -> Floats:
        clicked = self.clicked.take(users)
        scores = np.tile(self.base, (len(users), 1))
        _add_weights(
            scores,
            clicked.indptr,
            clicked.values,
            self.targets.indptr,
            self.targets.values,
            self.weights,
        )
        return scores

    def check(self) -> None:
        n_items = len(self.targets)
        require(self.base.shape == (n_items,), "item counts")
        require(self.weights.shape == self.targets.values.shape, "weight counts")
        require(self.weights.dtype == self.base.dtype == np.float32, "weight types")
        require(np.isfinite(self.weights).all() and np.isfinite(self.base).all(), "weights")
        require((self.clicked.values < n_items).all(), "clicked items")
        require((self.targets.values < n_items).all(), "weighted items")


class EASE(Settings):
    """A linear item-to-item model, solved in closed form."""

    regularization: float = Field(200.0, gt=0)
    """The ridge penalty λ."""
    max_items: int = Field(12_000, ge=1)
    """Only this many of the most clicked items get weights. Fitting takes 4 bytes x its square."""
    neighbors: int = Field(500, ge=1)
    """The weights kept for each item, largest in size first. `max_items` keeps them all."""

    def fit(self, data: Training) -> ItemWeights:
        clicked = data.log.clicked()
        clicks = np.bincount(clicked.values, minlength=data.log.n_items)
        head = np.argsort(-clicks, kind="stable")[: self.max_items]
        head = np.sort(head[clicks[head] > 0])
        width = min(self.neighbors, len(head))
        targets = np.empty((len(head), width), np.int32)
        weights = np.empty((len(head), width), np.float32)
        if len(head):
            inverse = self._inverse_gram(clicked, head, data.log.n_items)
            for rows in spans(len(head), _BLOCK):
                block = _weights(inverse, rows)
                kept = np.sort(np.argpartition(-np.abs(block), width - 1)[:, :width])
                targets[rows], weights[rows] = head[kept], np.take_along_axis(block, kept, 1)
        lengths = np.bincount(head, minlength=len(clicks)) * width
        base = (_TIE_BREAK * clicks / clicks.max(initial=1)).astype(np.float32)
        return ItemWeights(
            clicked, Ragged(offsets(lengths), targets.ravel()), weights.ravel(), base
        )

    def _inverse_gram(self, clicked: Ragged, head: Ints, n_items: int) -> Floats:
        """The upper triangle of (XᵀX + λI)⁻¹, made in place. The rest is zero."""
        from scipy.linalg import lapack

        by_user = click_matrix(clicked, n_items)[:, head]
        by_item = by_user.T.tocsr()
        gram = np.empty((len(head), len(head)), np.float32)
        blocks = spans(len(head), _BLOCK)
        for rows in track(blocks, "Counting shared clicks", len(blocks)):
            (by_item[rows] @ by_user).toarray(out=gram[rows])
        gram[np.diag_indices(len(head))] += self.regularization
        factor, failed = lapack.spotrf(gram.T, lower=True, overwrite_a=True)
        if failed:
            raise InputError(
                f"EASE has no stable solution with regularization = {self.regularization:g}. "
                "Raise that setting."
            )
        return lapack.spotri(factor, lower=True, overwrite_c=True)[0].T


def _weights(inverse: Floats, rows: slice) -> Floats:
    """Rows of B, where B_ij = -P_ij / P_jj and B_ii = 0, from the upper triangle of P."""
    block = -(inverse[rows] + inverse[:, rows].T) / inverse.diagonal()
    np.fill_diagonal(block[:, rows], 0)
    return block


@kernel
def _add_weights(
    scores: Floats, indptr: Ints, clicked: Ints, starts: Ints, targets: Ints, weights: Floats
) -> None:
    for row in range(len(scores)):
        for item in clicked[indptr[row] : indptr[row + 1]]:
            for k in range(starts[item], starts[item + 1]):
                scores[row, targets[k]] += weights[k]
