"""Order a long list so that it is good from the top, for those who never reach its end."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from upliftrec._native.arrays import Floats, Ints
from upliftrec.data.lists import NO_ITEM, Above, Candidates, Lists
from upliftrec.data.ragged import offsets
from upliftrec.ranking.places import at_places

SHORTEST = 10
"""The fewest items on a screen."""

Filler = Callable[[Candidates, Floats, int, bool], Ints]
"""From candidates, their values, a length and whether it is the first screen, to their lists."""


def edges(n: int, screen: int) -> list[int]:
    """Where each screen starts, and the last ends. Each is about as long as all before it.

    >>> edges(14, 10), edges(30, 10), edges(100, 10)
    ([0, 14], [0, 10, 20, 30], [0, 10, 20, 40, 100])
    """
    found = [0]
    while 3 * screen <= 2 * n:
        found.append(screen)
        screen *= 2
    return [*found, n]


def by_screens(
    lists: Lists, candidates: Candidates, value: Floats, screen: int, fill: Filler, spaced: bool
) -> Lists:
    """The same rows, each screen being the best list that those still left can make.

    If lists are `spaced`, each screen also follows on from the one before.
    """
    left, scores = np.zeros(len(value) + 1, bool), np.zeros(len(value) + 1)
    left[lists.index], scores[lists.index] = True, lists.score
    free, screens = candidates._replace(pinned=None, place=None), []
    for start, stop in pairwise(edges(lists.index.shape[1], screen)):
        left[NO_ITEM] = True  # So that padding stays padding.
        rows = left.nonzero()[0]
        part = free.with_rows(rows.searchsorted(candidates.indptr), rows[:-1])
        rows[-1] = NO_ITEM
        screens.append(rows[fill(part, value[rows[:-1]], stop - start, not start)])
        left[screens[-1]] = False
        free = free._replace(above=_as_above(screens[-1], candidates) if spaced else None)
    ordered = np.concatenate(screens, 1)
    return at_places(Lists(ordered, scores[ordered]), candidates)


def _as_above(lists: Ints, candidates: Candidates) -> Above:
    rows, facets = lists[lists != NO_ITEM], candidates.facets
    indptr, set_of = offsets((lists != NO_ITEM).sum(1)), candidates.categories.set_of[rows]
    return Above(indptr, set_of, None if facets is None else facets[rows])
