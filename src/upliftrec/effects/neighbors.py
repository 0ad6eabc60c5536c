"""Exact nearest neighbours by cosine, a block of queries at a time."""

from collections.abc import Callable

import numpy as np

from upliftrec.core.arrays import Floats, Ints
from upliftrec.core.jit import kernel
from upliftrec.core.products import map_products
from upliftrec.core.threads import spans
from upliftrec.core.vectors import unit_rows

_BLOCK_CELLS = 1 << 21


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
        for rows in spans(len(similarity), 16):  # A few rows at a time stay in the cache.
            floor = np.partition(similarity[rows], -k)[:, -k].copy()
            _collect(similarity[rows], floor, nearest[rows])
        visit(span, nearest)

    n_queries = len(pool if queries is None else queries)
    map_products(work, spans(n_queries, min(1024, max(16, _BLOCK_CELLS // len(pool)))), stage)


@kernel
def _collect(similarity: Floats, floor: Floats, nearest: Ints) -> None:
    """Each row's columns above its floor, and the first at its floor until the row is full."""
    found = np.empty(similarity.shape[1] + 1, np.int32)
    for query in range(len(similarity)):
        row, least, count = similarity[query], floor[query], 0
        for start in range(0, len(row), 32):
            run, any_near = row[start : start + 32], 0
            for k in range(len(run)):
                any_near += run[k] >= least
            if any_near:
                for k in range(len(run)):  # Without a branch, which would often be mispredicted.
                    found[count] = start + k
                    count += run[k] >= least
        spare, at = count - nearest.shape[1], nearest.shape[1]
        for k in range(count - 1, -1, -1):
            if spare > 0 and row[found[k]] == least:
                spare -= 1
            else:
                at -= 1
                nearest[query, at] = found[k]
