"""Backends trained elsewhere: one's own embeddings or scores."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from upliftrec._native.arrays import Floats, Ints
from upliftrec._native.vectors import checked_vectors
from upliftrec.backends.factors import Factors
from upliftrec.backends.frozen import Frozen
from upliftrec.data.ragged import Ragged, offsets
from upliftrec.data.scores import RULED_OUT
from upliftrec.data.training import Training
from upliftrec.errors import InputError


@dataclass(frozen=True)
class OwnRows:
    """Until told otherwise, row r belongs to the user or item with code r."""

    user_rows: Ints | None = field(default=None, kw_only=True)
    item_rows: Ints | None = field(default=None, kw_only=True)

    def with_rows(self, user_rows: Ints, item_rows: Ints) -> Self:
        return replace(self, user_rows=user_rows, item_rows=item_rows)

    def rows_needed(self, data: Training) -> tuple[int, int]:
        """How many rows would hold every user of the log, and every item."""
        users, items = self.user_rows, self.item_rows
        if users is None or items is None:
            return data.log.n_users, data.catalog.n_items
        return int(np.max(users, initial=-1)) + 1, int(np.max(items, initial=0)) + 1

    def user_places(self, data: Training, size: int) -> Ints:
        return _within(self.user_rows, data.log.n_users, size)

    def item_places(self, data: Training, size: int) -> Ints:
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
class Embeddings(OwnRows):
    """One's own vectors, scored by inner product.

    A user without a row gets the users' mean, and an item without one gets zeros.
    """

    user: Floats
    item: Floats
    logistic: bool = False
    """Whether the products are logits."""
    if_swapped: str = field(default="They seem to be swapped. Give users first", kw_only=True)

    def fit(self, data: Training) -> Factors:
        user, item = checked_vectors(self.user, "user"), checked_vectors(self.item, "item")
        if user.shape[1] != item.shape[1]:
            raise InputError(
                f"The user vectors have {user.shape[1]} columns and the item vectors "
                f"{item.shape[1]}. Give both from the same model."
            )
        self._refuse_swapped(np.array([len(user), len(item)]), np.array(self.rows_needed(data)))
        users, items = self.user_places(data, len(user)), self.item_places(data, len(item))
        item = item[items]
        item[items < 0] = 0
        given = Factors(user, item, self.logistic)
        return replace(given, user=given.rows(users), population=given.average_user)

    def _refuse_swapped(self, sizes: Ints, needed: Ints) -> None:
        """Refuse matrices that lack rows, and would be of about the right sizes if swapped."""
        if (sizes >= needed).all() or not (sizes.all() and needed.all()):
            return
        straight, swapped = (np.abs(np.log(x / needed)).sum() for x in (sizes, sizes[::-1]))
        if swapped < min(straight / 4, 0.5):
            raise InputError(
                f"The backend has vectors for {sizes[0]:,} users and {sizes[1]:,} items, but the "
                f"log's ids need {needed[0]:,} rows for users and {needed[1]:,} for items. "
                f"{self.if_swapped}. If it is right, give each row's id: "
                "upliftrec.Embeddings((user_ids, user_vectors), (item_ids, item_vectors))."
            )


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
