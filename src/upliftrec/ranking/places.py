"""Put the rows that are pinned at a place there, and keep the others in their order."""

import numpy as np

from upliftrec._native.arrays import Floats, Ints
from upliftrec._native.jit import kernel, short_step
from upliftrec.data.lists import NO_ITEM, Candidates, Lists


def at_places(lists: Lists, candidates: Candidates) -> Lists:
    """A pin beyond the end of a short list goes last."""
    if candidates.place is None:
        return lists
    return Lists(*_seated(lists.index, lists.score.astype(float, copy=False), candidates.place))


@kernel
def _seated(rows: Ints, scores: Floats, place: Ints) -> tuple[Ints, Floats]:
    seated, theirs = rows.copy(), scores.copy()
    wanted, order = np.empty(rows.shape[1], np.int64), np.empty(rows.shape[1], np.int64)
    for k in range(len(rows)):
        size = 0
        while size < rows.shape[1] and rows[k, size] != NO_ITEM:
            wanted[size], size = place[rows[k, size]], size + 1
        seat(wanted, size, order)
        for p in range(size):
            seated[k, p], theirs[k, p] = rows[k, order[p]], scores[k, order[p]]
    return seated, theirs


@short_step
def seat(wanted: Ints, size: int, order: Ints) -> None:
    """Fill `order` with which of the first `size` rows goes at each place. -1 wants no place."""
    for place in range(size):
        order[place] = -1
    for beyond in range(2):
        for _ in range(size):
            # Of the pins that are left, the one that wants the lowest place on the page.
            pin = -1
            for k in range(size):
                if wanted[k] >= 0 and (wanted[k] >= size) == beyond:
                    pin = k if pin < 0 or wanted[k] > wanted[pin] else pin
            if pin < 0:
                break
            place = min(wanted[pin], size - 1)
            while order[place] >= 0:
                place = (place - 1) % size
            order[place], wanted[pin] = pin, -2
    place = 0
    for k in range(size):
        if wanted[k] == -1:
            while order[place] >= 0:
                place += 1
            order[place] = k
