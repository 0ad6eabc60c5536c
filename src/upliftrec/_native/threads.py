"""Run blocks of work on threads. Results never depend on how many there are."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from threadpoolctl import threadpool_limits

from upliftrec.progress import track

T = TypeVar("T")
R = TypeVar("R")

_limit: ContextVar[int | None] = ContextVar("threads", default=None)


def thread_count() -> int:
    """The limit in force, or else the number of cores that this process may use."""
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return _limit.get() or usable or 1


@contextmanager
def limit_threads(count: int | None) -> Iterator[None]:
    """Use at most `count` threads for kernels, BLAS and OpenMP. None changes nothing."""
    if count is None:
        yield
        return
    token = _limit.set(count)
    try:
        with threadpool_limits(count):
            yield
    finally:
        _limit.reset(token)


def map_threads(work: Callable[[T], R], blocks: Sequence[T]) -> Iterator[R]:
    """Yield `work(block)` for each block, in order. `work` should release the GIL."""
    workers = min(len(blocks), thread_count()) if len(blocks) > 1 else 1
    if workers == 1:
        yield from map(work, blocks)
        return
    # A worker that maps again does so on its own thread.
    with ThreadPoolExecutor(workers, initializer=_limit.set, initargs=(1,)) as pool:
        yield from pool.map(work, blocks)


def spans(total: int, size: int) -> list[slice]:
    """Cut `range(total)` into slices of at most `size`.

    >>> spans(5, 3)
    [slice(0, 3, None), slice(3, 5, None)]
    """
    return [slice(start, min(start + size, total)) for start in range(0, total, size)]


def map_products(work: Callable[[T], R], blocks: Sequence[T], stage: str) -> list[R]:
    """`work(block)` for each block. BLAS keeps to one thread, as the blocks fill the cores."""
    if len(blocks) <= 1:
        return [work(block) for block in blocks]
    with threadpool_limits(1, "blas"):
        return list(track(map_threads(work, blocks), stage, len(blocks)))
