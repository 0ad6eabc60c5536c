"""Which rows were served together, and each category's share of them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from upliftrec._native.arrays import Array, Bools, Floats, Ints
from upliftrec._native.jit import kernel, step
from upliftrec.data.catalog import Membership
from upliftrec.data.impressions import Impressions
from upliftrec.data.ragged import Ragged
from upliftrec.errors import require

Source = Literal["slate_id", "timestamps", "visits", "windows", "none"]


@dataclass(frozen=True)
class SlateDefinition:
    """How to find the slates of this log, and of later rows like it."""

    source: Source
    window: int
    """Rows in a trailing window."""
    gap: float
    """Seconds of inactivity that end a visit."""

    @property
    def is_whole(self) -> bool:
        """Whether its slates are what was served together."""
        return self.source not in ("windows", "none")

    def check(self) -> None:
        require(0 < self.window <= 1000 and self.gap >= 0, "the definition of a slate")


def define_slates(log: Impressions, window: int, gap: float) -> SlateDefinition:
    """Take the first source that groups most rows: ids, shared times, pages, or else windows."""

    def sizes(source: Source) -> Ints:
        return np.diff(np.flatnonzero(_starts(log, source, gap)), append=len(log))

    def groups_most_rows(sizes: Ints) -> bool:
        return bool(sizes[sizes > 1].sum() > len(log) / 2)

    source: Source = "none"
    if log.kind == "rating":
        pass
    elif log.slate is not None and groups_most_rows(sizes("slate_id")):
        source = "slate_id"
    elif log.time is not None and groups_most_rows(sizes("timestamps")):
        source = "timestamps"
    elif log.time is not None and groups_most_rows(visits := sizes("visits")):
        # Visits that nearly all have one length are pages whose rows were stamped one by one.
        source = "visits" if np.mean(visits == np.median(visits)) > 0.8 else "windows"
    return SlateDefinition(source, window, gap)


@dataclass(frozen=True)
class Slates:
    """For each row, the rows `start:stop` that set its dose, and its categories' shares of them."""

    start: Ints
    stop: Ints
    categories: Ragged
    """Each row's categories. Every array "per entry" lines up with its values."""
    n_categories: int
    share: Floats
    """Per entry."""
    window: int
    """The rows in a trailing window, or 0 where the slates are whole."""

    @property
    def length(self) -> Ints:
        return self.stop - self.start

    @cached_property
    def indptr(self) -> Ints:
        """Where each slate starts, and the last ends. With windows, each row is a slate."""
        rows = np.arange(len(self.start))
        return np.append(rows if self.window else rows[self.start == rows], len(rows))

    @cached_property
    def slots(self) -> Floats:
        """Per entry, the slots that its category holds. Less than one counts as one."""
        size = np.maximum(self.length, self.window).astype(np.float32)
        return np.maximum(self.share * self.per_entry(size), 1)

    @cached_property
    def portion(self) -> Floats:
        """Per entry, its part of its row."""
        return self.per_entry(1 / self.categories.lengths.astype(np.float32))

    def per_entry(self, values: Array) -> Array:
        """Each row's value, once for each of its entries."""
        if len(values) == len(self.share):
            return values
        return np.repeat(values, self.categories.lengths)

    def means(self, start: Ints, stop: Ints, weight: Floats) -> Floats:
        """Per entry, its category's part of `weight` per row, over `start:stop` of its row."""
        rows = self.categories
        return _window_means(start, stop, rows.indptr, rows.values, self.n_categories, weight)

    def per_row(self, values: Floats) -> Floats:
        """The mean over each row's entries."""
        if len(values) == len(self.start):
            return values
        return _run_means(self.categories.indptr, np.asarray(values, np.float32))


def find_slates(
    log: Impressions, groups: Membership, slating: SlateDefinition, item: Ints | None = None
) -> Slates:
    """Shares as served. With no source of slates, each row stands alone.

    `item` holds the rows' codes in `groups`, where those are not the log's.
    """
    sets, n = groups.sets, groups.n_categories
    first, window = slate_starts(log, slating)
    start, stop, indptr, category, share = find_shares(
        first,
        window,
        log.item if item is None else item,
        groups.set_of,
        sets.indptr,
        sets.values,
        n,
    )
    return Slates(start, stop, Ragged(indptr, category), n, share, window)


def slate_starts(log: Impressions, slating: SlateDefinition) -> tuple[Bools, int]:
    """The first row of each slate or visit, and the rows in a trailing window or else 0."""
    source = slating.source
    if log.slate is not None and source == "timestamps" and log.time is None:
        source = "slate_id"
    elif log.slate is None and source == "slate_id":
        source = "timestamps"
    return _starts(log, source, slating.gap), slating.window if source == "windows" else 0


def _starts(log: Impressions, source: Source, gap: float) -> Bools:
    """Mark the first row of each slate or visit."""
    if source == "none":
        return np.ones(len(log), bool)
    if source == "slate_id" and log.slate is not None:
        return _steps(log.indptr, log.slate, 0.0)
    # Recent rows may come without times. They then count as one slate.
    time = np.zeros(len(log)) if log.time is None else log.time
    return _steps(log.indptr, time, 0.0 if source == "timestamps" else gap)


@kernel
def _steps(indptr: Ints, values: Array, pause: float) -> Bools:
    """Each user's first row, and every row whose value is over `pause` from the one before."""
    first = np.empty(len(values), np.bool_)
    for user in range(len(indptr) - 1):
        last = -np.inf
        for row in range(indptr[user], indptr[user + 1]):
            first[row], last = abs(values[row] - last) > pause, np.float64(values[row])
    return first


@kernel
def find_shares(
    first: Bools, window: int, item: Ints, set_of: Ints, set_ptr: Ints, members: Ints, n: int
) -> tuple[Ints, Ints, Ints, Ints, Floats]:
    start, stop = bounds(first, window)
    indptr, category = row_categories(item, set_of, set_ptr, members)
    share = _window_means(start, stop, indptr, category, n, np.ones(len(item), np.float32))
    for row in range(len(item) if window else 0):  # Early in a visit, a window is partly empty.
        for entry in range(indptr[row], indptr[row + 1]):
            share[entry] *= (stop[row] - start[row]) / window
    return start, stop, indptr, category, share


@kernel
def _run_means(indptr: Ints, values: Floats) -> Floats:
    means = np.zeros(len(indptr) - 1, np.float32)
    for row in range(len(means)):
        for entry in range(indptr[row], indptr[row + 1]):
            means[row] += values[entry]
        means[row] /= indptr[row + 1] - indptr[row]
    return means


@step
def bounds(first: Bools, window: int) -> tuple[Ints, Ints]:
    start, stop = np.empty(len(first), np.int32), np.empty(len(first), np.int32)
    edge = 0
    for row in range(len(first)):
        edge = row if first[row] else edge
        start[row] = max(edge, row + 1 - window) if window else edge
    edge = len(first)
    for row in range(len(first) - 1, -1, -1):
        stop[row] = row + 1 if window else edge
        edge = row if first[row] else edge
    return start, stop


@step
def row_categories(item: Ints, set_of: Ints, set_ptr: Ints, members: Ints) -> tuple[Ints, Ints]:
    indptr = np.zeros(len(item) + 1, np.int64)
    for row in range(len(item)):
        which = set_of[item[row]]
        indptr[row + 1] = indptr[row] + set_ptr[which + 1] - set_ptr[which]
    values = np.empty(indptr[-1], np.int32)
    for row in range(len(item)):
        shift = set_ptr[set_of[item[row]]] - indptr[row]
        for entry in range(indptr[row], indptr[row + 1]):
            values[entry] = members[entry + shift]
    return indptr, values


@kernel
def _window_means(
    start: Ints, stop: Ints, indptr: Ints, category: Ints, n_categories: int, weight: Floats
) -> Floats:
    """Slide one window down the rows. Neither of its edges may move back."""
    # Flat runs of entries, rather than a loop for each row, keep the branches predictable.
    part, means = np.empty(len(category), np.float32), np.empty(len(category), np.float32)
    for row in range(len(start)):
        for entry in range(indptr[row], indptr[row + 1]):
            part[entry] = weight[row] / np.float32(indptr[row + 1] - indptr[row])
    held = np.zeros(n_categories)
    low = high = row = 0
    while row < len(start):
        last = row + 1
        while last < len(start) and start[last] == start[row] and stop[last] == stop[row]:
            last += 1
        for entry in range(high, indptr[stop[row]]):
            held[np.uint64(category[entry])] += part[entry]
        for entry in range(low, indptr[start[row]]):
            held[np.uint64(category[entry])] -= part[entry]
        low, high = indptr[start[row]], indptr[stop[row]]
        scale = 1 / max(stop[row] - start[row], 1)
        for entry in range(indptr[row], indptr[last]):
            means[entry] = max(held[np.uint64(category[entry])], 0.0) * scale
        row = last
    return means
