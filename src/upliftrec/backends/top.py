"""Each user's best items under any scorer, a block of users at a time."""

from typing import NamedTuple

import numpy as np

from upliftrec._native.arrays import Bools, Floats, Ints
from upliftrec._native.jit import kernel
from upliftrec._native.sort import best_first, workspace
from upliftrec._native.threads import map_products, spans
from upliftrec.backends.factors import Factors
from upliftrec.backends.protocol import Scorer
from upliftrec.data.catalog import Membership
from upliftrec.data.lists import NO_ITEM, Candidates
from upliftrec.data.ragged import Ragged, offsets
from upliftrec.errors import InputError

BLOCK_CELLS = 1 << 22
"""The most scores held at once by one thread."""
_TILE_USERS, _TILE_ITEMS = 256, 1024  # A tile of products stays in the processor's cache.
_SPARE = 4


class Top(NamedTuple):
    """Each user's items, best first. Ties go to the lower item code."""

    indptr: Ints
    item: Ints
    score: Floats

    def candidates(self, categories: Membership) -> Candidates:
        """The same rows, with the categories of a catalogue's items."""
        return Candidates(self.indptr, self.item, self.score, categories.take(self.item))


def top_items(scorer: Scorer, users: Ints, n: int, exclude: Ragged | None, available: Bools) -> Top:
    """The `n` best available items for each of `users`, or as many as there are.

    `exclude` has one sorted row for each of `users`. Items past the scorer's own are left out.
    """
    skip = Ragged.empty(len(users)) if exclude is None else exclude
    n = min(n, len(available))
    size = _TILE_USERS if isinstance(scorer, Factors) else max(1, BLOCK_CELLS // len(available))

    def work(span: slice) -> tuple[Ints, Floats]:
        indptr = skip.indptr[span.start : span.stop + 1]
        if isinstance(scorer, Factors):
            return _best_products(scorer, users[span], n, indptr, skip.values, available)
        return best_scores(checked_scores(scorer, users[span]), n, indptr, skip.values, available)

    blocks = map_products(work, spans(len(users), size), "Ranking items")
    if not blocks:
        return Top(np.zeros(1, np.int64), np.zeros(0, np.int32), np.zeros(0))
    item, score = (np.concatenate(part) for part in zip(*blocks, strict=True))
    real = item != NO_ITEM
    return Top(offsets(real.sum(1)), item[real], score[real])


def checked_scores(scorer: Scorer, users: Ints) -> Floats:
    """`scorer.score(users)`, refused unless it keeps to the protocol."""
    scores = np.asarray(scorer.score(users))
    name = type(scorer).__name__
    if scores.ndim != 2 or len(scores) != len(users):
        raise InputError(
            f"{name}.score gave shape {scores.shape} for {len(users)} users. "
            "It must give one row per user and one column per item."
        )
    scores = np.ascontiguousarray(scores, np.float32)
    if not scores.max(initial=0) < np.inf:
        row, item = np.argwhere(~(scores < np.inf))[0]
        raise InputError(
            f"{name}.score gave {scores[row, item]} for user row {users[row]} and item row {item}. "
            "Scores must be finite, or minus infinity to rule an item out."
        )
    return scores


def best_scores(
    scores: Floats, n: int, indptr: Ints, excluded: Ints, available: Bools
) -> tuple[Ints, Floats]:
    """The items and scores of each row's `n` best, padded with `NO_ITEM`."""
    item, score = _empty_heaps(len(scores), n)
    _offer(scores, 0, indptr, excluded, available, item, score)
    _rank(item, score)
    return item, score


def _best_products(
    factors: Factors, users: Ints, n: int, indptr: Ints, excluded: Ints, available: Bools
) -> tuple[Ints, Floats]:
    vectors = np.ascontiguousarray(factors.rows(users), np.float32)
    item, score = _empty_heaps(len(users), n + _SPARE)
    for tile in spans(len(factors.item), _TILE_ITEMS * _TILE_USERS // len(users)):
        products = vectors @ factors.item[tile].astype(np.float32, copy=False).T
        _offer(products, tile.start, indptr, excluded, available, item, score)
    # BLAS rounds differently in batches of different sizes, so the finalists are scored again.
    _rescore(vectors, factors.item, item, score)
    _rank(item, score)
    return item[:, :n], factors.link(score[:, :n])


def _empty_heaps(n_users: int, n: int) -> tuple[Ints, Floats]:
    return np.full((n_users, n), NO_ITEM, np.int32), np.full((n_users, n), -np.inf)


@kernel
def _replace_worst(item: Ints, score: Floats, new_item: int, new_score: float) -> None:
    """Put an entry in place of the root, in a heap whose root is its worst entry."""
    at, size = 0, len(item)
    while 2 * at + 1 < size:
        child = 2 * at + 1
        if child + 1 < size:
            left, right = score[child], score[child + 1]
            child += int((right < left) | ((right == left) & (item[child + 1] > item[child])))
        if score[child] > new_score or (score[child] == new_score and item[child] <= new_item):
            break
        item[at], score[at] = item[child], score[child]
        at = child
    item[at], score[at] = new_item, new_score


@kernel
def _offer(
    scores: Floats,
    first: int,
    indptr: Ints,
    excluded: Ints,
    available: Bools,
    items: Ints,
    best: Floats,
) -> None:
    """Offer the scores of the items from `first` on to each user's heap."""
    width = min(scores.shape[1], len(available) - first)
    for user in range(len(scores)):
        item, score = items[user], best[user]
        at, end = indptr[user], indptr[user + 1]
        for start in range(0, width, 64):
            run = scores[user, start : min(start + 64, width)]
            floor, better = np.float32(score[0]), 0
            for k in range(len(run)):  # This vectorises, and most runs hold nothing better.
                better += run[k] > floor
            if better == 0:
                continue
            for k in range(len(run)):
                code = first + start + k
                if run[k] > score[0] and available[code]:
                    while at < end and excluded[at] < code:
                        at += 1
                    if at == end or excluded[at] != code:
                        _replace_worst(item, score, code, np.float64(run[k]))


@kernel
def _rescore(vectors: Floats, item_vectors: Floats, items: Ints, scores: Floats) -> None:
    for user in range(len(items)):
        for place in range(items.shape[1]):
            item = items[user, place]
            if item != NO_ITEM:
                total = np.float32(0)
                for k in range(vectors.shape[1]):
                    total += vectors[user, k] * item_vectors[item, k]
                scores[user, place] = total


@kernel
def _rank(items: Ints, scores: Floats) -> None:
    """Put each user's heap in order, best first."""
    size = items.shape[1]
    item, score, work = np.empty(size, np.int64), np.empty(size), workspace(size)
    for user in range(len(items)):
        for place in range(size):
            item[place], score[place] = items[user, place], scores[user, place]
        for place, source in enumerate(best_first(score, item, work)):
            items[user, place], scores[user, place] = item[source], score[source]
