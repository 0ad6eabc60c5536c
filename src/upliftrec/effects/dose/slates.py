"""Which rows were served together, and each category's share of them."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from upliftrec.core.arrays import Array, Bools, Floats, Ints
from upliftrec.core.catalog import Membership
from upliftrec.core.impressions import Impressions
from upliftrec.core.jit import kernel
from upliftrec.core.ragged import Ragged
from upliftrec.core.state import saved

Source = Literal["slate_id", "timestamps", "visits", "windows", "none"]


@saved("slating")
@dataclass(frozen=True)
class Slating:
    """How to find the slates of this log, and of later rows like it."""

    source: Source
    window: int
    """Rows in a trailing window."""
    gap: float
    """Seconds of inactivity that end a visit."""


def choose_slating(log: Impressions, window: int, gap: float) -> Slating:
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
    return Slating(source, window, gap)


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

    @property
    def length(self) -> Ints:
        return self.stop - self.start

    def sums(self, start: Ints, stop: Ints, weight: Floats) -> Floats:
        """Per entry, its category's part of `weight` over the rows `start:stop` of its row."""
        rows = self.categories
        return _window_sums(start, stop, rows.indptr, rows.values, self.n_categories, weight)

    def per_entry(self, values: Array) -> Array:
        single = len(self.share) == len(values)
        return values if single else np.repeat(values, self.categories.lengths)

    def per_row(self, values: Floats) -> Floats:
        """The mean over each row's entries."""
        if len(values) == len(self.start):
            return values
        return np.add.reduceat(values, self.categories.indptr[:-1]) / self.categories.lengths


def find_slates(log: Impressions, groups: Membership, slating: Slating) -> Slates:
    """Shares as served. With no source of slates, each row stands alone."""
    source = slating.source
    if log.slate is not None and source == "timestamps" and log.time is None:
        source = "slate_id"
    elif log.slate is None and source == "slate_id":
        source = "timestamps"
    window = slating.window if source == "windows" else 0
    start, stop = _bounds(_starts(log, source, slating.gap), window)
    rows = Ragged(*_row_categories(log.item, groups.set_of, groups.sets.indptr, groups.sets.values))
    slates = Slates(start, stop, rows, groups.n_categories, np.empty(len(rows.values), np.float32))
    counts = slates.sums(start, stop, np.ones(len(log), np.float32))
    np.divide(counts, slates.per_entry(slates.length), out=slates.share, casting="unsafe")
    return slates


def _starts(log: Impressions, source: Source, gap: float) -> Bools:
    """Mark the first row of each slate or visit."""
    first = np.ones(len(log) + 1, bool)
    if source == "slate_id" and log.slate is not None:
        first[1:-1] = log.slate[1:] != log.slate[:-1]
    elif source != "none":
        # Recent rows may come without times. They then count as one slate.
        pause = 0 if source == "timestamps" else gap
        first[1:-1] = False if log.time is None else np.diff(log.time) > pause
    first[log.indptr] = True
    return first[:-1]


@kernel
def _bounds(first: Bools, window: int) -> tuple[Ints, Ints]:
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


@kernel
def _row_categories(item: Ints, set_of: Ints, set_ptr: Ints, members: Ints) -> tuple[Ints, Ints]:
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
def _window_sums(
    start: Ints, stop: Ints, indptr: Ints, category: Ints, n_categories: int, weight: Floats
) -> Floats:
    """Slide one window down the rows. Neither of its edges may move back."""
    sums = np.empty(len(category), np.float32)
    held = np.zeros(n_categories)
    low = high = 0
    for row in range(len(start)):
        while high < stop[row]:
            for entry in range(indptr[high], indptr[high + 1]):
                held[category[entry]] += weight[high] / (indptr[high + 1] - indptr[high])
            high += 1
        while low < start[row]:
            for entry in range(indptr[low], indptr[low + 1]):
                held[category[entry]] -= weight[low] / (indptr[low + 1] - indptr[low])
            low += 1
        for entry in range(indptr[row], indptr[row + 1]):
            sums[entry] = max(held[category[entry]], 0.0)
    return sums
