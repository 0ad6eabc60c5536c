"""A fitted `implicit` model as a backend."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from upliftrec._native.arrays import Floats, Ints
from upliftrec.backends.als import AlsFactors
from upliftrec.backends.factors import click_matrix
from upliftrec.backends.pretrained import Embeddings, OwnRows
from upliftrec.backends.protocol import NoEmbeddings, Scorer
from upliftrec.data.ragged import Ragged, offsets
from upliftrec.data.training import Training
from upliftrec.errors import InputError

_TRANSPOSED = "It seems to have been fitted on items x users. Fit it on users x items"
_PAIRS_COMPARED = 500


@dataclass(frozen=True)
class Implicit(OwnRows):
    """Only its arrays are read. Its own `recommend` pads lists with things that look like items."""

    model: Any

    def fit(self, data: Training) -> Scorer:
        model = self.model.to_cpu() if hasattr(self.model, "to_cpu") else self.model
        model = getattr(model, "model", model)  # The approximate indexes wrap a model.
        if getattr(model, "similarity", None) is not None:
            return self._neighbors(model, data)
        if getattr(model, "item_factors", None) is None:
            raise InputError(
                f"This {type(model).__name__} has not been fitted. Call its fit first, "
                "or use backend='als' to have one trained on the log."
            )
        factors = Embeddings(
            model.user_factors,
            model.item_factors,
            user_rows=self.user_rows,
            item_rows=self.item_rows,
            if_swapped=_TRANSPOSED,
        ).fit(data)
        if not hasattr(model, "alpha"):
            return factors
        return AlsFactors(
            factors.user,
            factors.item,
            population=factors.population,
            regularization=float(model.regularization),
            confidence=float(model.alpha),
        )

    def _neighbors(self, model: Any, data: Training) -> Scorer:
        size, (n_users, n_items) = model.similarity.shape[0], self.rows_needed(data)
        if n_users and abs(np.log(size / n_users)) < min(abs(np.log(size / n_items)) / 4, 0.05):
            raise InputError(
                f"This {type(model).__name__} relates {size:,} items, but the log's ids need "
                f"{n_items:,} rows for items and {n_users:,} for users. {_TRANSPOSED}. If it is "
                "right, pass its scores as upliftrec.Scores."
            )
        rows = self.item_places(data, size)
        pick = click_matrix(Ragged(offsets(rows >= 0), rows[rows >= 0].astype(np.int32)), size)  # type: ignore[arg-type]
        similarity = pick @ model.similarity @ pick.T
        return _ItemNeighbors(_weights(model, similarity, data), similarity)


def _weights(model: Any, similarity: Any, data: Training) -> Any:
    """Users by items, as the model was fitted: counts of clicks, ones, or sums of rewards.

    It does not keep its matrix, so this is the one that comes closest to giving its similarities.
    """
    from scipy.sparse import csr_matrix

    log = data.log
    rows = np.flatnonzero(log.outcome > 0)
    cells, shape = (log.user[rows], log.item[rows]), (log.n_users, similarity.shape[0])
    counts = csr_matrix((np.ones(len(rows)), cells), shape)
    choices = [counts] if counts.nnz == len(rows) else [counts, counts.sign()]
    if log.kind == "reward":
        choices.append(csr_matrix((log.outcome[rows].astype(float), cells), shape))
    stored = similarity.tocoo()
    if len(choices) == 1 or not stored.nnz:
        return counts
    some = np.random.default_rng(0).integers(stored.nnz, size=_PAIRS_COMPARED)

    def distance(matrix: Any) -> float:
        items = _as_weighted(model, matrix.T).tocsr()
        found = items[stored.row[some]].multiply(items[stored.col[some]]).sum(1).A1
        return float(np.abs(found - stored.data[some]).sum())

    return min(choices, key=distance)


def _as_weighted(model: Any, items_by_users: Any) -> Any:
    """The vectors whose inner products this kind of model keeps."""
    from implicit import nearest_neighbours as knn

    if isinstance(model, knn.BM25Recommender):
        return knn.bm25_weight(items_by_users, model.K1, model.B)
    if isinstance(model, knn.TFIDFRecommender):
        return knn.normalize(knn.tfidf_weight(items_by_users))
    is_cosine = isinstance(model, knn.CosineRecommender)
    return knn.normalize(items_by_users) if is_cosine else items_by_users


@dataclass(frozen=True)
class _ItemNeighbors(NoEmbeddings):
    """Scores an item by its weighted similarity to those that the user clicked."""

    weights: Any
    similarity: Any

    def score(self, users: Ints) -> Floats:
        histories = self.weights[users]
        scores = (histories @ self.similarity).toarray()
        if (is_cold := (users < 0) | (histories.getnnz(1) == 0)).any():
            scores[is_cold] = self.weights.getnnz(0) / self.weights.shape[0] @ self.similarity
        return np.where(scores == 0, -np.inf, scores)
