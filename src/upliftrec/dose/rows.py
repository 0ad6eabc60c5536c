"""A block of the log as the terms of the click model read it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from upliftrec._native.arrays import Array, Bools, Floats, Ints
from upliftrec._native.jit import kernel
from upliftrec.data.catalog import Membership
from upliftrec.data.impressions import Impressions
from upliftrec.data.ragged import owners
from upliftrec.dose.slates import SlateDefinition, Slates, find_slates


@dataclass(frozen=True)
class SlateRows:
    """An item in m categories has m entries, each of which counts for 1/m of its row."""

    log: Impressions
    slates: Slates
    n_categories: int
    """Those of the fit. Any later ones share the code `n_categories`."""
    conditional: bool
    """Whether slates are whole, so that a click can be explained given its slate's total."""
    weight: Floats | None = None
    """Each row's weight by the baseline terms, and 0 if it was not viewed."""
    past: Floats | None = None
    """Entries by `history.FEATURES`: what came before the row's slate."""
    score_weight: Floats | None = None
    """The part of each row's log-weight that is due to its score, by the baseline."""
    recency: Floats | None = None
    """2 by entries, from `Clock.advance`."""
    showings: Ints | None = None
    """Rows by 2, from `dose.showings`."""
    facets: Ints | None = None
    """The log's items by facets."""
    focus: Bools | None = None
    """The rows to explain, if not all. The others still make up slates and users' pasts."""

    @classmethod
    def of(
        cls, log: Impressions, groups: Membership, definition: SlateDefinition, n_categories: int,
        facets: Ints | None = None,
    ) -> Self:  # fmt: skip
        return cls(
            log,
            find_slates(log, groups, definition),
            n_categories,
            definition.is_whole,
            facets=facets,
        )

    @cached_property
    def category(self) -> Ints:
        """Per entry."""
        return np.minimum(self.slates.categories.values, self.n_categories)

    @cached_property
    def log_slots(self) -> Floats:
        """Per entry."""
        return np.log(self.slates.slots)

    @cached_property
    def viewed(self) -> Bools:
        return np.ones(len(self.log), bool) if self.log.viewed is None else self.log.viewed

    @cached_property
    def counted(self) -> Bools:
        return self.viewed if self.focus is None else self.viewed & self.focus

    @cached_property
    def facet_values(self) -> list[Ints]:
        """For each facet, each row's value, or -1."""
        return [] if self.facets is None else [x[self.log.item] for x in self.facets.T]

    @cached_property
    def facet_slots(self) -> list[Floats]:
        """For each facet, the rows of each row's slate that have its value. No value counts 1."""
        sums = (cell_sums(self.slates.indptr, x + 1, x >= 0) for x in self.facet_values)
        return [np.maximum(x, 1) for x in sums]

    @cached_property
    def slate(self) -> Ints:
        """Each row's slate."""
        return owners(self.slates.indptr)

    @cached_property
    def user_slates(self) -> Ints:
        """Each user's run of slates."""
        return np.searchsorted(self.slates.indptr, self.log.indptr)

    @cached_property
    def clicks(self) -> Floats:
        """Each slate's total outcome."""
        return self.by_slate(self.log.outcome)

    @cached_property
    def informative(self) -> Bools:
        """The rows that say which item gets a click."""
        return self.counted & (self.clicks > 0)[self.slate] if self.conditional else self.counted

    def by_slate(self, values: Floats | Bools) -> Floats:
        return np.bincount(self.slate, values, len(self.slates.indptr) - 1).astype(
            float, copy=False
        )

    def user_mean(self, weight: Floats) -> Callable[[Floats], Floats]:
        """A function that gives each entry the weighted mean over its user and category."""
        entries = self.slates.categories.indptr[self.log.indptr]

        def sums(values: Floats) -> Floats:
            return cell_sums(entries, self.category, values * self.slates.portion)

        total = sums(weight) + 1e-20
        return lambda values: sums(weight * values) / total

    @cached_property
    def expected(self) -> Floats:
        """Each row's outcome by the baseline terms: with whole slates, its part of the total."""
        assert self.weight is not None
        if not self.conditional:
            return self.weight
        scale = self.clicks / np.maximum(self.by_slate(self.weight), 1e-30)
        return (self.weight * scale[self.slate]).astype(np.float32)

    def weights_from(self, log_weight: Floats) -> Floats:
        return np.exp(log_weight.clip(-30, 30)) * self.viewed

    def having(self, **parts: Array) -> Self:
        """A copy with more parts, which keeps what has been worked out so far."""
        rows = replace(self, **parts)  # type: ignore[arg-type]
        rows.__dict__.update(self.__dict__ | parts)
        return rows


def cell_sums(indptr: Ints, cell: Ints, values: Floats | Bools) -> Floats:
    """For each element, the sum of the values in its run that share its cell.

    >>> cell_sums(np.array([0, 3, 4]), np.array([0, 1, 0, 0]), np.arange(4.0)).tolist()
    [2.0, 1.0, 2.0, 3.0]
    """
    return _cell_sums(
        indptr, np.asarray(cell, np.int32), np.asarray(values, np.float32), False, 1.0
    )


def running_sums(indptr: Ints, cell: Ints, values: Floats | Bools, decay: float = 1.0) -> Floats:
    """As `cell_sums`, but only up to and including each element. Older values may `decay`.

    >>> running_sums(np.array([0, 3, 4]), np.array([0, 1, 0, 0]), np.ones(4)).tolist()
    [1.0, 1.0, 2.0, 1.0]
    """
    return _cell_sums(
        indptr, np.asarray(cell, np.int32), np.asarray(values, np.float32), True, decay
    )


@kernel
def _cell_sums(indptr: Ints, cell: Ints, values: Floats, running: bool, decay: float) -> Floats:
    n_cells = 0
    for code in cell:
        n_cells = max(n_cells, code + 1)
    held, sums = np.zeros(n_cells), np.empty(len(cell), np.float32)
    for run in range(len(indptr) - 1):
        for k in range(indptr[run], indptr[run + 1]):
            held[cell[k]] = decay * held[cell[k]] + values[k]
            sums[k] = held[cell[k]]
        for k in range(indptr[run], indptr[run] if running else indptr[run + 1]):
            sums[k] = held[cell[k]]
        for k in range(indptr[run], indptr[run + 1]):
            held[cell[k]] = 0
    return sums
