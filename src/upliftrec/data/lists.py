"""What goes into choosing lists, and what comes out."""

from typing import Any, NamedTuple, Self

import numpy as np

from upliftrec._native.arrays import Bools, Floats, Ints
from upliftrec.data.catalog import Catalog, Membership
from upliftrec.data.ragged import gather

NO_ITEM = -1
"""Pads a short list, and stands for an item or a user that the model does not know."""
NO_CODES, NO_FACETS = np.zeros(0, np.int32), np.zeros((0, 0), np.int32)
NONE_PINNED = np.zeros(0, bool)
"""What kernels are given in place of a field of `Candidates` that is None."""


class Above(NamedTuple):
    """What each list's page already holds, from the top."""

    indptr: Ints
    """List u's rows are `indptr[u]:indptr[u + 1]` (int64)."""
    set_of: Ints
    """Each row's categories, as a row of the candidates' `categories.sets` (int32)."""
    facets: Ints | None = None
    """As the candidates' own, and in the same codes."""

    def of_lists(self, lists: Ints) -> Self:
        indptr, rows = gather(self.indptr, lists)
        return type(self)(indptr, self.set_of[rows], _taken(self.facets, rows))


class Candidates(NamedTuple):
    """Each list's distinct candidates, best score first."""

    indptr: Ints
    """User u's rows are `indptr[u]:indptr[u + 1]` (int64)."""
    item: Ints
    """Item codes (int32). A negative code, or one past the fitted items, is an unknown item."""
    score: Floats
    """Finite (float64)."""
    categories: Membership
    """One entry per row. Codes past the fitted categories are new ones."""
    pinned: Bools | None = None
    """Rows that the list must hold."""
    place: Ints | None = None
    """For each row, the place from 0 that it is pinned at, or -1 (int32). It is also `pinned`."""
    facets: Ints | None = None
    """Rows by facets, the model's first (int32). Equal values have equal codes, and none has -1."""
    context: Ints | None = None
    """Lists by context columns, coded as `Impressions.context` is (int32)."""
    above: Above | None = None
    pins_asked: Ints | None = None
    """For each list, how many items were pinned, counting any that are not among its rows."""

    @classmethod
    def of(cls, catalog: Catalog, indptr: Ints, item: Ints, score: Floats) -> Self:
        """Items of the catalogue, with its categories and facets."""
        facets = _taken(catalog.facets, item)
        return cls(indptr, item, score, catalog.categories.take(item), facets=facets)

    def with_rows(self, indptr: Ints, rows: Ints) -> Self:
        """The same lists, with only these of their rows, in this order."""
        pinned, place, facets = (_taken(x, rows) for x in (self.pinned, self.place, self.facets))
        return type(self)(
            indptr, self.item[rows], self.score[rows], self.categories.take(rows), pinned, place,
            facets, self.context, self.above, self.pins_asked,
        )  # fmt: skip

    def of_lists(self, lists: Ints) -> tuple[Self, Ints]:
        """Some of the lists, and the row here of each of their rows."""
        indptr, rows = gather(self.indptr, lists)
        above = None if self.above is None else self.above.of_lists(lists)
        context, asked = _taken(self.context, lists), _taken(self.pins_asked, lists)
        some = self.with_rows(indptr, rows)
        return some._replace(context=context, above=above, pins_asked=asked), rows


class Lists(NamedTuple):
    """Users by n, in list order, padded at the end with `NO_ITEM`."""

    index: Ints  # type: ignore[assignment]
    """Item codes from `recommend`; rows of the candidates from `rerank` (int64)."""
    score: Floats

    def reordered(self, order: Ints) -> Self:
        """`order` has, for each list, which of its places goes at each place."""
        index, score = self
        return type(self)(np.take_along_axis(index, order, 1), np.take_along_axis(score, order, 1))


def _taken(values: Any, rows: Ints) -> Any:
    return None if values is None else values.take(rows, 0)


def list_shares(candidates: Candidates, n: int) -> Floats:
    """Users by categories: the shares of each user's first `n` candidates (the paper's t₀)."""
    rows = candidates.indptr[:-1, None] + np.arange(n)
    return shares_of(np.where(rows < candidates.indptr[1:, None], rows, -1), candidates.categories)


def shares_of(lists: Ints, categories: Membership) -> Floats:
    """Users by categories, for lists that index `categories` and are padded with -1."""
    listed = lists >= 0
    own = categories.take(lists[listed]).per_item()
    entry = own.rows
    cell = np.nonzero(listed)[0][entry] * categories.n_categories + own.values
    slots = np.bincount(cell, 1 / own.lengths[entry], len(lists) * categories.n_categories)
    return slots.reshape(-1, categories.n_categories) / np.maximum(listed.sum(1), 1)[:, None]
