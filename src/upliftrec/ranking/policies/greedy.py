"""What the diversity and bandit policies share: scores, vectors, pinned rows and batching."""

from collections.abc import Callable
from typing import Any

import numpy as np

from upliftrec._native.arrays import Bools, Floats, Ints
from upliftrec._native.jit import kernel
from upliftrec._native.threads import map_threads, spans
from upliftrec.data.lists import NO_ITEM, Candidates
from upliftrec.settings import Settings

_BLOCK_USERS = 256


class Tradeoff(Settings):
    """A policy that trades the ranker's score against something else."""

    rescale: bool = True
    """Map each user's scores onto [0, 1], so that a setting means the same for any ranker.
    Turn it off to use the scores as given, as the published formulas do."""


def fill_blocks(fill: Callable[..., None], candidates: Candidates, n: int, *args: Any) -> Ints:
    """Call the kernel `fill(indptr, score, pinned, lists, *args)` on each block of users.

    It writes positions within each user's own rows, which become rows of `candidates` here.
    """
    indptr, pinned = candidates.indptr, _pinned(candidates)
    lists = np.full((len(indptr) - 1, n), NO_ITEM)

    def work(block: slice) -> None:
        fill(indptr[block.start : block.stop + 1], candidates.score, pinned, lists[block], *args)

    list(map_threads(work, spans(len(lists), _BLOCK_USERS)))
    return _as_rows(lists, indptr)


def fill_users(
    fill: Callable[[int, slice, Bools, Ints], object], candidates: Candidates, n: int
) -> Ints:
    """Call `fill(user, rows, pinned, chosen)` for each user. It writes positions too."""
    indptr, pinned = candidates.indptr, _pinned(candidates)
    lists = np.full((len(indptr) - 1, n), NO_ITEM)
    for user in np.flatnonzero(np.diff(indptr)).tolist():
        rows = slice(indptr[user], indptr[user + 1])
        fill(user, rows, pinned[rows], lists[user])
    return _as_rows(lists, indptr)


def take_in_order(order: Ints, pinned: Bools, chosen: Ints) -> None:
    """Fill `chosen` from the start of `order`, leaving room for the pinned rows."""
    held = pinned[order]
    kept = order[held | (np.cumsum(~held) <= len(chosen) - held.sum())][: len(chosen)]
    chosen[: len(kept)] = kept


@kernel
def take_best(gain: Floats, free: Bools, pinned: Bools, slots_left: int) -> int:
    """Take the free row with most gain, the earliest if tied. The last slots go to pinned rows."""
    owed = 0
    for i in range(len(gain)):
        owed += pinned[i] & free[i]
    best, most = NO_ITEM, -np.inf
    for i in range(len(gain)):
        if (gain[i] > most or best < 0) and free[i] and (pinned[i] or owed < slots_left):
            best, most = i, gain[i]
    free[best] = False
    return best


@kernel
def relevance_of(score: Floats, rescale: bool) -> Floats:
    """One user's scores, best first, mapped onto [0, 1] if asked."""
    result = score.copy()
    if rescale:
        for i in range(len(score)):
            spread = score[0] / 2 - score[-1] / 2  # Halves cannot overflow.
            result[i] = (score[i] / 2 - score[-1] / 2) / spread if spread > 1e-300 else 0.0
    return result


@kernel
def directions(vectors: Floats, items: Ints) -> Floats:
    """The items' vectors at length 1. An unknown item's is zero, which is like no other."""
    result = np.zeros((len(items), vectors.shape[1]), np.float32)
    for i in range(len(items)):
        if 0 <= items[i] < len(vectors):
            vector = vectors[items[i]]
            square = dot(vector, vector)
            scale = np.float32(1 / np.sqrt(square) if square > 0 else 0)
            for d in range(len(vector)):
                result[i, d] = vector[d] * scale
    return result


@kernel
def dot(a: Floats, b: Floats) -> float:
    total = np.float32(0)
    for d in range(len(a)):
        total += a[d] * b[d]
    return total  # type: ignore[return-value]


def _pinned(candidates: Candidates) -> Bools:
    return np.zeros(len(candidates.item), bool) if candidates.pinned is None else candidates.pinned


def _as_rows(lists: Ints, indptr: Ints) -> Ints:
    return np.where(lists < 0, NO_ITEM, lists + indptr[:-1, None])
