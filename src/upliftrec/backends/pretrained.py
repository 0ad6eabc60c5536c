"""Backends trained elsewhere: one's own embeddings or scores, and fitted `implicit` models."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from upliftrec._native.arrays import Floats, Ints
from upliftrec._native.vectors import checked_vectors
from upliftrec.backends.als import AlsFactors
from upliftrec.backends.factors import Factors, click_matrix
from upliftrec.backends.frozen import Frozen
from upliftrec.backends.protocol import NoEmbeddings, Scorer
from upliftrec.data.ragged import Ragged, offsets
from upliftrec.data.scores import RULED_OUT
from upliftrec.data.training import Training
from upliftrec.errors import InputError


@dataclass(frozen=True)
class _OwnRows:
    """Until told otherwise, row r belongs to the user or item with code r."""

    user_rows: Ints | None = field(default=None, kw_only=True)
    item_rows: Ints | None = field(default=None, kw_only=True)

    def with_rows(self, user_rows: Ints, item_rows: Ints) -> Self:
        return replace(self, user_rows=user_rows, item_rows=item_rows)

    def _users(self, data: Training, size: int) -> Ints:
        return _within(self.user_rows, data.log.n_users, size)

    def _items(self, data: Training, size: int) -> Ints:
        rows = _within(self.item_rows, data.catalog.n_items, size)
        if (rows < 0).all():
            raise InputError(
                f"None of the log's items is among the backend's {size} rows. "
                "Use the same item ids in both."
            )
        return rows


def _within(rows: Ints | None, n_codes: int, size: int) -> Ints:
    rows = np.arange(n_codes) if rows is None else np.asarray(rows)
    return np.where((rows >= 0) & (rows < size), rows, -1)


@dataclass(frozen=True)
class Embeddings(_OwnRows):
    """One's own vectors, scored by inner product.

    A user without a row gets the users' mean, and an item without one gets zeros.
    """

    user: Floats
    item: Floats
    logistic: bool = False
    """Whether the products are logits."""

    def fit(self, data: Training) -> Factors:
        user, item = checked_vectors(self.user, "user"), checked_vectors(self.item, "item")
        if user.shape[1] != item.shape[1]:
            raise InputError(
                f"The user vectors have {user.shape[1]} columns and the item vectors "
                f"{item.shape[1]}. Give both from the same model."
            )
        users, items = self._users(data, len(user)), self._items(data, len(item))
        item = item[items]
        item[items < 0] = 0
        given = Factors(user, item, self.logistic)
        return replace(given, user=given.rows(users), population=given.average_user)


@dataclass(frozen=True)
class Scores:
    """One's own scores for some pairs of user and item codes. No other pair is recommended.

    Users without scores get the population's: items in order of how many users have them.
    """

    user: Ints
    item: Ints
    score: Floats

    def fit(self, data: Training) -> Frozen:
        user, item = np.asarray(self.user, np.int64), np.asarray(self.item, np.int64)
        with np.errstate(over="ignore"):
            score = np.asarray(self.score, np.float32)
        n_users, n_items = data.log.n_users, data.catalog.n_items
        if not (score < np.inf).all():
            row = np.flatnonzero(~(score < np.inf))[0]
            raise InputError(
                f"Row {row + 1} of the scores is {self.score[row]}. Give numbers up to 3e38."
            )
        known = (user >= 0) & (user < n_users) & (item >= 0) & (item < n_items)
        known &= score > np.float32(RULED_OUT)
        if not known.any():
            raise InputError("No score is for a user and an item of the log. Use the same ids.")
        user, item, score = user[known], item[known], score[known]
        holders = np.bincount(item)
        common = np.argsort(-holders, kind="stable")[: np.bincount(user).max()]
        common = common[holders[common] > 0]
        others = np.flatnonzero(np.bincount(user, minlength=n_users + 1) == 0)
        user = np.concatenate([user, np.repeat(others, len(common))])
        item = np.concatenate([item, np.tile(common, len(others))])
        score = np.concatenate([score, np.tile(holders[common] / holders.max(), len(others))])
        order = np.lexsort((score, user))  # Of a repeated pair, the last and highest counts.
        items = Ragged(offsets(np.bincount(user)), item[order].astype(np.int32))
        return Frozen(items, score[order].astype(np.float32), n_items)


@dataclass(frozen=True)
class Implicit(_OwnRows):
    """A fitted `implicit` model.

    Only its arrays are read. Its own `recommend` pads short lists with things that look like items.
    """

    model: Any

    def fit(self, data: Training) -> Scorer:
        model = self.model.to_cpu() if hasattr(self.model, "to_cpu") else self.model
        model = getattr(model, "model", model)  # The approximate indexes wrap a model.
        if getattr(model, "similarity", None) is not None:
            rows = self._items(data, model.similarity.shape[0])
            pick = click_matrix(
                Ragged(offsets(rows >= 0), rows[rows >= 0].astype(np.int32)),  # type: ignore[arg-type]
                model.similarity.shape[0],
            )
            return _ItemNeighbors(data.log.clicked(), pick @ model.similarity @ pick.T)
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


@dataclass(frozen=True)
class _ItemNeighbors(NoEmbeddings):
    """Scores an item by its summed similarity to those that the user clicked."""

    clicked: Ragged
    similarity: Any

    def score(self, users: Ints) -> Floats:
        histories = self.clicked.take(users)
        scores = (click_matrix(histories, self.similarity.shape[0]) @ self.similarity).toarray()
        if not histories.lengths.all():
            clickers = np.bincount(self.clicked.values, minlength=scores.shape[1])
            scores[histories.lengths == 0] = clickers / len(self.clicked) @ self.similarity
        return np.where(scores == 0, -np.inf, scores)
