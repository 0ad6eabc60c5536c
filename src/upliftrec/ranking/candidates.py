"""Prepare raw candidates for a method or a policy: the same for one request as for a batch.

Items are described by a table of entries, with the columns `CODE`, `SET` and `LIVE`.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from upliftrec._native.arrays import Bools, Floats, Ints
from upliftrec.data.categories import Categories, Combinations
from upliftrec.data.limits import MAX_CANDIDATES, at_most
from upliftrec.data.lists import Candidates
from upliftrec.data.order import group_rows
from upliftrec.data.ragged import Ragged, gather, owners
from upliftrec.ranking.arrange import CODE, DROPPED, NO_MARKS, SET, arrange
from upliftrec.stats.metrics import contains


class NonFiniteScoreError(ValueError):
    """The caller knows where the rows came from, and so how to name this one."""

    def __init__(self, row: int) -> None:
        super().__init__(f"The score in row {row + 1} is not finite.")
        self.row = row


def prepare(
    indptr: Ints,
    key: Ints,
    entry: Ints,
    score: Floats,
    entries: Ints,
    categories: Categories,
    pinned: Bools | None,
    excluded: Ragged | None,
    facets: Ints | None = None,
) -> tuple[Candidates, Ints]:
    """Each user's distinct, live candidates, best first, and the raw row that each came from.

    `key` identifies a row's item and sorts as its id does (int64), and `entry` is its row of
    `entries` (int32). `pinned` marks rows. `excluded` has each user's item codes to leave out,
    even if they are pinned. `facets` has a row for each raw one.
    """
    marks = NO_MARKS if pinned is None else pinned.astype(np.int8)  # True is `PINNED`.
    if excluded is not None:
        marks = marks if len(marks) else np.zeros(len(entry), np.int8)
        marks[contains(excluded, owners(indptr), entries[entry, CODE])] = DROPPED
    indptr, source, item, score, set_of, pins, broken = arrange(
        indptr, key, entry, score, marks, entries
    )
    if broken >= 0:
        raise NonFiniteScoreError(broken)
    held = pins if pinned is not None and np.count_nonzero(pins) else None
    facets = None if facets is None else facets.take(source, 0)
    return Candidates(indptr, item, score, categories.members(set_of), held, None, facets), source


def categorise_new_items(
    entries: Ints, categories: Categories, read: Callable[[Ints], Combinations]
) -> Categories:
    """Give the unknown items of `entries`, in place, the categories that came with them.

    `read` takes their rows of `entries`. Returns `categories` with any that they add.
    """
    new = (entries[:, CODE] < 0).nonzero()[0]
    if len(new):
        categories, entries[new, SET] = categories.adopt(read(new))
    return categories


class Pool(NamedTuple):
    """Many users' raw candidates, in any order. `entries` are in the order of the items' ids."""

    indptr: Ints
    order: Ints | None
    """The rows by user, or None if they already are. `by_user` gives this and `indptr`."""
    entry: Ints
    score: Floats
    pinned: Bools | None
    entries: Ints
    categories: Categories
    facets: Ints | None = None

    def prepare(
        self, users: slice | Ints, excluded: Ragged | None = None
    ) -> tuple[Candidates, Ints]:
        """As the function `prepare`, for some of the users. The rows returned are the pool's."""
        if isinstance(users, slice):
            indptr = self.indptr[users.start : users.stop + 1]
            indptr, rows = indptr - indptr[0], np.arange(indptr[0], indptr[-1])
        else:
            indptr, rows = gather(self.indptr, users)
        rows = rows if self.order is None else self.order[rows]
        entry = self.entry[rows].astype(np.int32, copy=False)
        candidates, source = prepare(
            indptr,
            entry.astype(np.int64),
            entry,
            self.score[rows].astype(np.float64, copy=False),
            self.entries,
            self.categories,
            None if self.pinned is None else self.pinned[rows],
            excluded,
            None if self.facets is None else self.facets[rows],
        )
        return candidates, rows[source]


def by_user(user: Ints, n_users: int) -> tuple[Ints, Ints | None]:
    """A pool's `indptr` and `order`."""
    indptr, order = group_rows(user, n_users)
    longest = int(np.diff(indptr).max(initial=0))
    at_most(longest, MAX_CANDIDATES, "Candidates of one user", "Keep the best.")
    return indptr, order
