"""Serve together the lists that have something in common, such as their surface."""

from collections.abc import Callable, Iterator

import numpy as np

from upliftrec._native.arrays import Floats, Ints
from upliftrec.data.lists import NO_ITEM, Candidates, Lists

Some = Ints | slice
ALL = slice(None)


def by_key(key: Ints) -> Iterator[tuple[int, Some]]:
    """Each distinct key, and where it stands. With no keys at all, it is -1."""
    if len(key) < 2 or (key == key[0]).all():
        yield key.item(0) if len(key) else -1, ALL
    else:
        yield from ((k, np.flatnonzero(key == k)) for k in np.unique(key).tolist())


def lists_by(
    key: Ints, candidates: Candidates, n: int, work: Callable[[int, Some, Candidates, Some], Lists]
) -> Lists:
    """`work` takes a key, its lists, their candidates and those rows, and gives rows of them."""
    found = None
    for k, some in by_key(key):
        if isinstance(some, slice):
            return work(k, ALL, candidates, ALL)
        found = found or Lists(np.empty((len(key), n), np.int64), np.empty((len(key), n)))
        part, rows = candidates.of_lists(some)
        index, found.score[some] = work(k, some, part, rows)
        found.index[some] = np.append(rows, NO_ITEM)[index]
    assert found is not None
    return found


def rows_by(
    key: Ints, candidates: Candidates, work: Callable[[int, Some, Candidates], Floats]
) -> Floats:
    """As `lists_by`, for work that gives a number for each row."""
    found = np.empty(len(candidates.item))
    for k, some in by_key(key):
        part, rows = (candidates, ALL) if isinstance(some, slice) else candidates.of_lists(some)
        found[rows] = work(k, some, part)
    return found
