"""The slots that an item's creator, brand or other facet holds, and what keeps that honest."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from upliftrec._native.arrays import Bools, Floats, Ints
from upliftrec.dose.regression import Column
from upliftrec.dose.rows import SlateRows, cell_sums, running_sums
from upliftrec.dose.terms.base import SEQUENTIAL, WITHIN, Survey, Term
from upliftrec.errors import require

SLOTS = np.arange(1, 31)
"""Any more slots count as the last of these."""
SHAPES = np.column_stack([np.log(SLOTS), SLOTS > 1, np.log(np.maximum(SLOTS, 3) / 3)])
"""A slope in the log of the slots, a step at the second, and a later slope."""
PLAUSIBLE = np.array([0.3, 0.1, 0.1])


@dataclass(frozen=True)
class _OfFacets(Term):
    n_facets: int

    @classmethod
    def of(cls, survey: Survey) -> Self | None:
        return cls(survey.n_facets) if survey.n_facets and survey.longest > 1 else None

    def prior(self) -> Floats:
        return np.eye(self.n_facets)


@dataclass(frozen=True)
class FacetSlots(_OfFacets):
    """One curve for each facet, which all of its values share: a level for each of `SLOTS`."""

    name = "facet slots"
    forecasts = True

    def prior(self) -> Floats:
        return np.kron(np.eye(self.n_facets), SHAPES * 3 * PLAUSIBLE)

    def columns(self, rows: SlateRows) -> list[Column]:
        return [
            (f * len(SLOTS) + np.minimum(slots, len(SLOTS)).astype(np.int32) - 1, slots > 1)
            for f, slots in enumerate(rows.facet_slots)
        ]

    def check(self) -> None:
        require(0 < self.n_facets < 1000, "the number of facets")


@dataclass(frozen=True)
class FacetHistory(_OfFacets):
    """The user's earlier clicks on the value, over those expected, and its earlier showings."""

    name = "facet history"
    fits = (SEQUENTIAL,)

    def prior(self) -> Floats:
        return np.eye(2 * self.n_facets)

    def columns(self, rows: SlateRows) -> list[Column]:
        log, found = rows.log, []
        visits = rows.slate - rows.user_slates[log.user]
        for value in rows.facet_values:
            clicks, expected, shown = (
                _earlier(rows, value, x) for x in (log.outcome, rows.expected, value >= 0)
            )
            found += [np.log((clicks + 2) / (expected + 2)) * (value >= 0), shown / (visits + 2)]
        return list(enumerate(found))


@dataclass(frozen=True)
class UserMeanSlots(_OfFacets):
    """The value's mean slots over the user's slates, as `UserMeanShare` is for a category."""

    name = "user's mean slots"
    fits = (WITHIN,)

    def columns(self, rows: SlateRows) -> list[Column]:
        return [(f, np.divide(*sums)) for f, sums in enumerate(_by_user(rows))]


@dataclass(frozen=True)
class LaterSlots(_OfFacets):
    """A check, like `LaterShare`: the value's slots in later slates less those in earlier ones."""

    name = "later slots"
    fits = ()

    def columns(self, rows: SlateRows) -> list[Column]:
        users, found = rows.log.indptr, []
        before = rows.slate - rows.user_slates[rows.log.user]
        after = rows.user_slates[rows.log.user + 1] - rows.slate - 1
        for value, slots in zip(rows.facet_values, rows.facet_slots, strict=True):
            earlier = _earlier(rows, value, value >= 0)
            later = cell_sums(users, value + 1, value >= 0) - earlier - slots * (value >= 0)
            change = later / np.maximum(after, 1) - earlier / np.maximum(before, 1)
            found.append(change * (np.minimum(before, after) > 0))
        return list(enumerate(found))


@dataclass(frozen=True)
class UsualSlots(_OfFacets):
    """The value's mean slots for other users. One that floods lists may also be a poor one."""

    name = "usual slots"

    totals: Floats | None = None
    """Facets by 2 by values, once `tally` has been summed over the log."""

    def tally(self, rows: SlateRows) -> Floats:
        assert rows.facets is not None
        size = rows.facets.max(initial=0) + 2
        pairs = zip(rows.facet_values, rows.facet_slots, strict=True)
        return np.array(
            [[np.bincount(x + 1, y, size) for y in (np.log(slots), None)] for x, slots in pairs],
            np.float32,
        )

    def given(self, totals: Floats) -> Self:
        return replace(self, totals=totals)

    def columns(self, rows: SlateRows) -> list[Column]:
        assert self.totals is not None
        found = []
        for totals, value, own in zip(self.totals, rows.facet_values, _by_user(rows), strict=True):
            slots, count = totals[:, value + 1] - own
            found.append(slots / (count + 5))
        return list(enumerate(found))


def _earlier(rows: SlateRows, value: Ints, x: Floats | Bools) -> Floats:
    """The sum of `x` over the rows with each row's value in its user's earlier slates."""
    so_far, here = (
        running_sums(runs, value + 1, x) for runs in (rows.log.indptr, rows.slates.indptr)
    )
    return so_far - here


def _by_user(rows: SlateRows) -> list[list[Floats]]:
    """For each facet, sums over each row's user and value: of the log of the slots, and of 1."""
    return [
        [cell_sums(rows.log.indptr, value + 1, x) for x in (np.log(slots), np.ones(len(value)))]
        for value, slots in zip(rows.facet_values, rows.facet_slots, strict=True)
    ]
