"""Exact nearest neighbours by cosine, a block of queries at a time."""

from collections.abc import Callable

import numpy as np

from upliftrec._native.arrays import Floats, Ints
from upliftrec._native.jit import kernel
from upliftrec._native.threads import map_products, spans
from upliftrec._native.vectors import unit_rows

_BLOCK_CELLS = 1 << 21
_STRIDE = 16


def visit_neighbors(
    queries: Floats | None, pool: Floats, k: int, visit: Callable[[slice, Ints], None], stage: str
) -> None:
    """Call `visit(span, nearest)`, on several threads, for each block of queries.

    `pool` has unit rows. `nearest` has each query's `k` nearest rows of it, in ascending order,
    ties going to the lower row. With no `queries`, each row of the pool is one, and finds itself.
    """
    k = min(k, len(pool))

    def work(span: slice) -> None:
        similarity = (pool[span] if queries is None else unit_rows(queries[span])) @ pool.T
        if queries is None:
            np.fill_diagonal(similarity[:, span], np.inf)
        nearest = np.empty((len(similarity), k), np.int32)
        _select(similarity.view(np.int32), nearest)
        visit(span, nearest)

    n_queries = len(pool if queries is None else queries)
    map_products(work, spans(n_queries, min(1024, max(16, _BLOCK_CELLS // len(pool)))), stage)


@kernel
def _select(bits: Ints, nearest: Ints) -> None:
    """Each row's largest columns, from the bits of its float32 values, which it overwrites.

    A thin sample of the row gives a floor that few columns pass, and those are searched exactly.
    That is several times as fast as `np.partition`.
    """
    k, width = nearest.shape[1], bits.shape[1]
    columns, keys = np.empty(width + 1, np.int32), np.empty(width + 1, np.int32)
    thin = np.empty(width // _STRIDE, np.int32)
    rank = int(k / _STRIDE + 3 * np.sqrt(k / _STRIDE)) + 2
    for query in range(len(bits)):
        row = bits[query]
        for j in range(width):  # Now the integers are in the order of the floats.
            row[j] ^= (row[j] >> 31) & 0x7FFFFFFF
        for j in range(len(thin)):
            thin[j] = row[j * _STRIDE]
        count = _passing(row, _floor(thin, rank), columns)
        if count < k:
            count = _passing(row, _floor(row, k), columns)
        for j in range(count):
            keys[j] = row[columns[j]]
        least = _floor(keys[:count], k)
        ties, at = k - _count(keys[:count], least + 1), 0
        for j in range(count):
            if at == k:
                break
            nearest[query, at] = columns[j]
            tied = keys[j] == least
            at += (keys[j] > least) | (tied & (ties > 0))
            ties -= tied


@kernel
def _floor(keys: Ints, k: int) -> int:
    """By bisection, a value that at least `k` keys reach and at most `k` exceed."""
    low, high = -(2**31), 2**31 - 1
    while high - low > 1:
        middle = (low + high) >> 1
        count = _count(keys, middle)
        if count == k:
            return middle
        low, high = (middle, high) if count > k else (low, middle)
    return low


@kernel
def _count(keys: Ints, least: int) -> int:
    floor, count = np.int32(least), np.int32(0)  # In 32 bits, twice as many fit a vector.
    for j in range(len(keys)):
        count = np.int32(count + (keys[j] >= floor))
    return int(count)


@kernel
def _passing(row: Ints, least: int, columns: Ints) -> int:
    """Write down the columns that reach `least`, and count them."""
    floor, count = np.int32(least), 0
    for j in range(len(row)):  # Without a branch, which would often be mispredicted.
        columns[np.uint32(count)] = j
        count += row[j] >= floor
    return count
