"""Prepare raw candidates for a method or a policy: the same for one request as for a batch.

Items are described by a table of entries, with the columns `CODE`, `SET` and `LIVE`.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from upliftrec._native.arrays import Bools, Floats, Ints
from upliftrec.data.categories import Categories, Combinations
from upliftrec.data.limits import MAX_CANDIDATES, MAX_N, at_most
from upliftrec.data.lists import NO_FACETS, Above, Candidates
from upliftrec.data.order import group_rows
from upliftrec.data.ragged import Ragged, gather, owners
from upliftrec.ranking.arrange import (
    CODE,
    DROPPED,
    NO_MARKS,
    PINNED,
    SET,
    arrange,
    describe_above,
    mark_named,
)
from upliftrec.stats.metrics import contains

NO_KEYS: Ints = np.zeros(0, np.int64)
_PLACES = np.r_[-1, -1:MAX_N].astype(np.int32)
"""By mark."""


class NonFiniteScoreError(ValueError):
    """The caller knows where the rows came from, and so how to name this one."""

    def __init__(self, row: int) -> None:
        super().__init__(f"The score in row {row + 1} is not finite.")
        self.row = row


class Named(NamedTuple):
    """The items that a call's options name, by the keys that its candidates have (int64)."""

    key: Ints = NO_KEYS
    mark: Ints = NO_MARKS
    """The pins and then the blocked items, which hold for every list, and their marks (int32)."""
    above: Above | None = None
    above_key: Ints = NO_KEYS

    def of_pages(self, pages: Ints) -> "Named":
        """With a copy of these rows of `above`."""
        if self.above is None:
            return self
        keys = self.above_key[gather(self.above.indptr, pages)[1]]
        return Named(self.key, self.mark, self.above.of_lists(pages), keys)


def prepare(
    indptr: Ints,
    key: Ints,
    entry: Ints,
    score: Floats,
    entries: Ints,
    categories: Categories,
    pinned: Ints | Bools | None,
    excluded: Ragged | None,
    facets: Ints | None = None,
    named: Named | None = None,
    context: Ints | None = None,
) -> tuple[Candidates, Ints]:
    """Each user's distinct, live candidates, best first, and the raw row that each came from.

    `key` identifies a row's item and sorts as its id does (int64), and `entry` is its row of
    `entries` (int32). `pinned` has the rows' own marks, and `facets` a row for each. `excluded` has
    each user's item codes to leave out, even if they are pinned. `named.above` may be changed.
    """
    marks, asked, above, highest = NO_MARKS, None, None, 0
    if pinned is not None or named is not None:
        marks = np.zeros(len(key), np.int32) if pinned is None else pinned.astype(np.int32)
        keys, kinds, above, above_key = named or Named()
        pages = NO_KEYS if above is None else above.indptr
        asked, twin, highest = mark_named(indptr, key, marks, keys, kinds, pages, above_key)
        asked = asked if highest or np.count_nonzero(asked) else None
        if above is not None:
            own, theirs = (NO_FACETS if x is None else x for x in (facets, above.facets))
            describe_above(twin, entry, entries, own, above.set_of, theirs)
    if excluded is not None:
        marks = marks if len(marks) else np.zeros(len(entry), np.int32)
        marks[contains(excluded, owners(indptr), entries[entry, CODE])] = DROPPED
    indptr, source, item, score, set_of, marks, broken = arrange(
        indptr, key, entry, score, marks, entries
    )
    if broken >= 0:
        raise NonFiniteScoreError(broken)
    held = marks.astype(bool) if highest else None
    place = _PLACES.take(marks) if highest > PINNED else None
    facets = None if facets is None else facets.take(source, 0)
    members = categories.members(set_of)
    return Candidates(
        indptr, item, score, members, held, place, facets, context, above, asked
    ), source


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
    """Many lists' raw candidates, in any order. `entries` are in the order of the items' ids."""

    indptr: Ints
    order: Ints | None
    """The rows by list, or None if they already are. `by_user` gives this and `indptr`."""
    entry: Ints
    score: Floats
    pinned: Ints | Bools | None
    entries: Ints
    categories: Categories
    facets: Ints | None = None
    named: Named | None = None
    """Its keys are rows of `entries`, or lie beyond them. Its `above` has a row for each page."""
    page: Ints | None = None
    """Each list's."""
    context: Ints | None = None

    def prepare(
        self, users: slice | Ints, excluded: Ragged | None = None
    ) -> tuple[Candidates, Ints]:
        """As the function `prepare`, for some of the lists. The rows returned are the pool's."""
        if isinstance(users, slice):
            indptr = self.indptr[users.start : users.stop + 1]
            indptr, rows = indptr - indptr[0], np.arange(indptr[0], indptr[-1])
        else:
            indptr, rows = gather(self.indptr, users)
        rows = rows if self.order is None else self.order[rows]
        entry = self.entry[rows].astype(np.int32, copy=False)
        named = self.named
        if named is not None and self.page is not None:
            named = named.of_pages(self.page[users])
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
            named,
            None if self.context is None else self.context[users],
        )
        return candidates, rows[source]


def by_user(user: Ints, n_users: int) -> tuple[Ints, Ints | None]:
    """A pool's `indptr` and `order`."""
    indptr, order = group_rows(user, n_users)
    longest = int(np.diff(indptr).max(initial=0))
    at_most(longest, MAX_CANDIDATES, "Candidates of one list", "Keep the best.")
    return indptr, order
