"""Work on blocks of users whose statistics add up, on one machine or many."""

from collections.abc import Callable, Sequence
from functools import reduce
from itertools import pairwise
from typing import Any, Protocol, TypeVar

import numpy as np

from upliftrec.core.arrays import Ints
from upliftrec.core.impressions import Impressions
from upliftrec.core.threads import map_threads

B = TypeVar("B")
B_co = TypeVar("B_co", covariant=True)
R = TypeVar("R")
S = TypeVar("S")

_FEWEST_ROWS = 50_000
_ROWS_PER_ITEM = 25  # A block's statistics have a row per item, which its work should dwarf.


def add(left: Any, right: Any) -> Any:
    """Add statistics: numbers, arrays, lists (joined), None, or named tuples of these."""
    if isinstance(left, tuple):
        return type(left)(*map(add, left, right))
    return None if left is None else left + right


class Blocks(Protocol[B_co]):
    """Blocks of whole users. On a cluster, the functions given here must pickle."""

    def map(self, make: Callable[[B_co], R]) -> "Blocks[R]":
        """New blocks, kept for repeated passes."""

    def sum(self, measure: Callable[[B_co], S]) -> S:
        """The sum, by `add`, of a function that only reads its block."""

    def update(self, step: Callable[[B_co], S]) -> S:
        """The sum of a function that also changes its block in place. The changes last."""


class LocalBlocks(Blocks[B]):
    """Blocks in memory, on threads. Sums run in block order, whatever the thread count."""

    def __init__(self, blocks: Sequence[B]) -> None:
        self.blocks = blocks

    def map(self, make: Callable[[B], R]) -> "LocalBlocks[R]":
        return LocalBlocks(list(map_threads(make, self.blocks)))

    def sum(self, measure: Callable[[B], S]) -> S:
        return reduce(add, map_threads(measure, self.blocks))

    def update(self, step: Callable[[B], S]) -> S:
        return self.sum(step)


def split_users(log: Impressions) -> LocalBlocks[Impressions]:
    """Cut a log between users into blocks of about equal rows."""
    count = len(log) // max(_FEWEST_ROWS, _ROWS_PER_ITEM * log.n_items)
    count = 1 if len(log) < _FEWEST_ROWS else max(2, count + count % 2)
    cuts = np.searchsorted(log.indptr, np.arange(1, count) * len(log) // count)
    edges = np.unique([0, *cuts[cuts < np.searchsorted(log.indptr, len(log))], log.n_users])
    return LocalBlocks([log.users_between(start, stop) for start, stop in pairwise(edges)])


def choose_users(sizes: Ints, rows: int, seed: int) -> tuple[Ints, int]:
    """Random users with about `rows` rows in all, and the most rows that each may give.

    A very active user gives only their latest rows, so that nobody crowds the others out.
    """
    if sizes.sum() <= rows:
        return np.arange(len(sizes)), rows
    most = max(rows // 200, rows // len(sizes))
    order = np.random.default_rng(seed).permutation(len(sizes))
    count = np.searchsorted(np.minimum(sizes, most)[order].cumsum(), rows) + 1
    return np.sort(order[:count]), most


def sample_users(log: Impressions, rows: int, seed: int) -> Impressions:
    """The rows that `choose_users` picks, or the log itself if it is no larger."""
    if len(log) <= rows:
        return log
    users, most = choose_users(np.diff(log.indptr), rows, seed)
    return log.take_users(users).latest(most)
