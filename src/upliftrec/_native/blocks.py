"""Work on blocks of users whose statistics add up, on one machine or many."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, Protocol, TypeVar

from upliftrec._native.threads import map_threads

B = TypeVar("B")
B_co = TypeVar("B_co", covariant=True)
R = TypeVar("R")
S = TypeVar("S")
BlockSum = Callable[[Callable[[B], Any]], Any]
"""As `Blocks.sum`."""


def add(left: Any, right: Any) -> Any:
    """Add statistics: numbers, arrays, lists (joined), None, or named tuples and dicts of them."""
    if isinstance(left, tuple):
        return type(left)(*map(add, left, right))
    if isinstance(left, dict):
        return {key: add(part, right[key]) for key, part in left.items()}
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
