"""Run blocks of matrix products on threads, with progress."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from threadpoolctl import threadpool_limits

from upliftrec.core.progress import track
from upliftrec.core.threads import map_threads

T = TypeVar("T")
R = TypeVar("R")


def map_products(work: Callable[[T], R], blocks: Sequence[T], stage: str) -> list[R]:
    """`work(block)` for each block. BLAS keeps to one thread, as the blocks fill the cores."""
    if len(blocks) <= 1:
        return [work(block) for block in blocks]
    with threadpool_limits(1, "blas"):
        return list(track(map_threads(work, blocks), stage, len(blocks)))
