"""Put rows in an order that does not depend on the order they came in."""

from itertools import pairwise

import numpy as np

from upliftrec._native.arrays import Array, Ints
from upliftrec._native.jit import kernel
from upliftrec._native.sort import SHORT_RUN, sort_rows
from upliftrec._native.threads import map_threads, spans

BLOCK_ROWS = 1 << 16
# After slate and time. The rest only settle ties between rows that are otherwise the same.
_TIE_BREAKS = ("position", "item", "outcome", "rating", "viewed", "score", "jitter", "context")


def group_rows(owner: Ints, n_owners: int) -> tuple[Ints, Ints | None]:
    """Each owner's offsets, and the rows in that order: None if they already are."""
    indptr, in_order = _count(owner, n_owners)
    return indptr, None if in_order else _scatter(owner, indptr)


def take_rows(values: Array, rows: Ints | None) -> Array:
    """A writable copy of `values[rows]`."""
    if rows is None:
        return values.copy()
    if len(rows) <= BLOCK_ROWS:
        return values[rows]
    taken = np.empty((len(rows), *values.shape[1:]), values.dtype)

    def take(span: slice) -> None:
        values.take(rows[span], axis=0, out=taken[span], mode="clip")

    list(map_threads(take, spans(len(rows), BLOCK_ROWS)))
    return taken


def user_blocks(indptr: Ints, rows: int = BLOCK_ROWS) -> list[slice]:
    """Cut the users into runs with about `rows` rows each."""
    if indptr[-1] <= rows:
        return [slice(0, len(indptr) - 1)] if len(indptr) > 1 else []
    cuts = np.searchsorted(indptr, np.arange(rows, indptr[-1], rows))
    cuts = np.unique(np.r_[0, cuts, len(indptr) - 1]).tolist()
    return [slice(start, stop) for start, stop in pairwise(cuts)]


def sort_within_users(indptr: Ints, columns: dict[str, Array]) -> None:
    """Sort each user's rows in place as `Impressions` describes."""
    if "slate" not in columns and "time" not in columns:
        return
    names = [name for name in ("slate", "time", *_TIE_BREAKS) if name in columns]
    by_first_time = "slate" in columns and "time" in columns

    def sort(users: slice) -> None:
        offsets = indptr[users.start : users.stop + 1]
        block = {name: x[offsets[0] : offsets[-1]] for name, x in columns.items()}
        parts = [key for name in names for key in np.atleast_2d(block[name].T)]
        keys = np.empty((len(parts), offsets[-1] - offsets[0]), np.int64)
        for key, part in zip(keys, parts, strict=True):
            key[:] = _sortable(part)
        order, moved = order_users(offsets - offsets[0], keys, by_first_time)
        if moved:
            for values in block.values():
                values[:] = values.take(order, axis=0)

    list(map_threads(sort, user_blocks(indptr)))


def _sortable(values: Array) -> Array:
    """Integers in the order of `values`."""
    if values.dtype.kind != "f":
        return values
    bits: Array = values.view(np.int64 if values.itemsize == 8 else np.int32)
    return (
        bits
        if values.min(initial=0) >= 0
        else np.where(bits < 0, ~bits + np.iinfo(bits.dtype).min, bits)
    )


@kernel
def _count(owner: Ints, n_owners: int) -> tuple[Ints, bool]:
    indptr = np.zeros(n_owners + 1, np.int64)
    in_order, last = True, 0
    for code in owner:
        indptr[code + 1] += 1
        in_order &= code >= last
        last = code
    for code in range(n_owners):
        indptr[code + 1] += indptr[code]
    return indptr, in_order


@kernel
def _scatter(owner: Ints, indptr: Ints) -> Ints:
    rows = np.empty(len(owner), np.int32)
    free = indptr.copy()
    for row in range(len(owner)):
        rows[free[owner[row]]] = row
        free[owner[row]] += 1
    return rows


@kernel
def order_users(indptr: Ints, keys: Ints, by_first_time: bool) -> tuple[Ints, bool]:
    """The order, and whether any row moved. `by_first_time` takes slates, then times, as keys."""
    n_rows = keys.shape[1]
    order, spare = np.empty(n_rows, np.int64), np.empty(n_rows, np.int64)
    first_time = np.empty((1, n_rows), np.int64)
    moved = False
    for user in range(len(indptr) - 1):
        start, stop = indptr[user], indptr[user + 1]
        for row in range(start, stop):
            order[row] = row
        sort_rows(keys, order, spare, start, stop, SHORT_RUN)
        if by_first_time:
            head, in_order = start, True
            for place in range(start, stop):
                if keys[0, order[place]] != keys[0, order[head]]:
                    in_order &= keys[1, order[place]] >= keys[1, order[head]]
                    head = place
                first_time[0, order[place]] = keys[1, order[head]]
            if not in_order:
                sort_rows(first_time, order, spare, start, stop, SHORT_RUN)
        for row in range(start + 1, stop):
            moved |= order[row] != row
    return order, moved
