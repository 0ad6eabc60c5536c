"""How other users took to the item, and to its category that day. They stand in for a score."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from upliftrec._native.arrays import Floats, Ints
from upliftrec.dose.regression import Column
from upliftrec.dose.rows import SlateRows, cell_sums
from upliftrec.dose.terms.base import Survey, Term

_DAY, _MOST_PERIODS = 86_400, 400


@dataclass(frozen=True, kw_only=True)
class Average(Term):
    """The log of observed over expected clicks in a cell, shrunk, and without the user's own.

    The expected clicks rest on the baseline's curves, which may be confounded. A second column,
    the cell's mean slots, lets the fit take those back out.
    """

    n_cells: int
    totals: Floats | None = None
    """3 by cells, once `tally` has been summed over the log."""
    strength: float = 1.0
    """The expected clicks at which a cell's own rate counts half."""

    def cells(self, rows: SlateRows) -> Ints:
        """Per row."""
        raise NotImplementedError

    def tally(self, rows: SlateRows) -> Floats:
        cells = self.cells(rows)
        return np.array([np.bincount(cells, x, self.n_cells) for x in _summands(rows)])

    def given(self, totals: Floats) -> Self | None:
        """None if cells differ no more than by chance. All that would be left is the user's own."""
        observed, expected, _ = totals
        weight = (1 + expected / 10) ** -2
        excess = weight @ ((observed - expected) ** 2 - observed)
        if excess <= 2 * np.sqrt(2 * weight**2 @ expected**2):
            return None
        return replace(self, totals=totals, strength=max(weight @ expected**2 / excess, 1))

    def prior(self) -> Floats:
        return np.eye(2)

    def columns(self, rows: SlateRows) -> list[Column]:
        assert self.totals is not None
        cells = self.cells(rows)
        observed, expected, slots = (
            total[cells] - cell_sums(rows.log.indptr, cells, own)
            for total, own in zip(self.totals, _summands(rows), strict=True)
        )
        observed, expected = (np.maximum(x, 0) + self.strength for x in (observed, expected))
        return [(0, np.log(observed / expected)), (1, slots / expected)]


def _summands(rows: SlateRows) -> tuple[Floats, Floats, Floats]:
    expected, slots = rows.expected, rows.slates.per_row(rows.log_slots)
    if rows.conditional:
        slots = slots - (rows.by_slate(expected * slots) / (rows.clicks + 1e-30))[rows.slate]
    return rows.log.outcome, expected, expected * slots


@dataclass(frozen=True, kw_only=True)
class Item(Average):
    name = "item"

    @classmethod
    def of(cls, survey: Survey) -> Self | None:
        log = survey.sample
        return cls(n_cells=log.n_items) if log.score is None else None

    def cells(self, rows: SlateRows) -> Ints:
        return rows.log.item


@dataclass(frozen=True, kw_only=True)
class Trend(Average):
    name = "trend"

    times: tuple[float, float]
    """The log's first and last."""

    @classmethod
    def of(cls, survey: Survey) -> Self | None:
        if survey.sample.score is not None or survey.sample.time is None:
            return None
        return cls(n_cells=n_periods(*survey.times) * survey.n_categories, times=survey.times)

    def cells(self, rows: SlateRows) -> Ints:
        assert rows.log.time is not None
        first_category = rows.category[rows.slates.categories.indptr[:-1]]
        return period(rows.log.time, *self.times) * rows.n_categories + first_category


def period(time: Floats, first: float, last: float) -> Ints:
    """The day of each time, or the run of days where a log covers very many."""
    days = (time // _DAY - first // _DAY).astype(np.int64)
    return days // (int(last // _DAY - first // _DAY) // _MOST_PERIODS + 1)


def n_periods(first: float, last: float) -> int:
    return int(period(np.array([last]), first, last)[0]) + 1
