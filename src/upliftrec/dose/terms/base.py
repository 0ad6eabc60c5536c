"""What a term is, and a list of terms laid out as one regression."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from typing import ClassVar, NamedTuple, Self

import numpy as np

from upliftrec._native.arrays import Bools, Floats
from upliftrec.data.impressions import Impressions
from upliftrec.dose.freshness.lives import Lives
from upliftrec.dose.layout import Layout, Weights
from upliftrec.dose.regression import Column, Design
from upliftrec.dose.rows import SlateRows

BASELINE, SEQUENTIAL, WITHIN = "baseline", "sequential", "within users"
"""The fits: without the user's past, given only the past, and given all of the user's slates."""


class Trait(IntEnum):
    """What is known of a user and a category when serving."""

    ONE, INTEREST, USUAL_SHARE, RECENT_SHARE, RECENT_CLICKS = range(5)


class Survey(NamedTuple):
    """What terms are laid out from."""

    sample: Impressions
    n_categories: int
    longest: int
    """The length of a full slate."""
    times: tuple[float, float]
    """The log's first and last."""
    lives: Lives | None = None
    """When each item was shown, if the log has times."""
    n_facets: int = 0
    by_slots: bool = False
    """Whether curves follow a category's slots, whatever the length of the list, or its share."""

    @property
    def ordered(self) -> bool:
        """Whether the log says what each user was shown before what."""
        log = self.sample
        return log.kind != "rating" and (log.time is not None or self.longest > 1)


class Term:
    """One part of the log of a row's weight. Its chance of a click goes with that weight."""

    name: ClassVar[str]
    fits: ClassVar[tuple[str, ...]] = (SEQUENTIAL, WITHIN)
    """The fits that estimate it. A term in none is a check: it is held at 0, and tested."""
    forecasts: ClassVar[bool] = False
    """Whether it is known of a list that has not been shown yet."""

    @classmethod
    def of(cls, survey: Survey) -> Self | None:
        """The term as this log needs it, or None if the log lacks its columns."""
        return cls()

    def tally(self, rows: SlateRows) -> Floats:
        """Sums that it needs of the whole log, once the baseline is fitted."""
        return np.zeros(0)

    def given(self, totals: Floats) -> Self | None:
        """The term with those sums, or None if they show that it is not needed."""
        return self

    def prior(self) -> Floats:
        """Coefficients by k. Its product with k standard normals is a plausible set of them."""
        return np.ones((1, 1))

    def columns(self, rows: SlateRows) -> list[Column]:
        """Arrays may have a value for each row, or for each entry."""
        raise NotImplementedError

    def log_value(self, weights: Floats) -> dict[Trait, Floats]:
        """What it adds to the log of a candidate's value, for each unit of some traits.

        Each slope is one number, or one for each category.
        """
        return {}


@dataclass(frozen=True)
class Specification(Layout):
    terms: tuple[Term, ...]
    idle: tuple[str, ...] = ()
    """Terms that no fit estimates after all."""

    def __getitem__(self, name: str) -> Term:
        return self._by_name[name]

    @cached_property
    def _by_name(self) -> dict[str, Term]:
        return {term.name: term for term in self.terms}

    @cached_property
    def priors(self) -> dict[str, Floats]:
        return {term.name: term.prior() for term in self.terms}

    def where(self, keep: Callable[[Term], bool]) -> Self:
        return replace(self, terms=tuple(filter(keep, self.terms)))

    def fitting(self, names: Collection[str]) -> Self:
        """A copy in which these terms are not idle."""
        return replace(self, idle=tuple(name for name in self.idle if name not in names))

    def names(self, fit: str, but: Collection[str] = ()) -> list[str]:
        left_out = {*but, *self.idle}
        return [term.name for term in self.terms if fit in term.fits and term.name not in left_out]

    def columns(self, rows: SlateRows) -> Iterator[Column]:
        """Every term's columns, numbered among all coefficients."""
        for term in self.terms:
            for at, x in term.columns(rows):
                yield at + self.spans[term.name].start, x

    def design(self, rows: SlateRows, keep: Bools, offset: Floats | None = None) -> Design:
        log, slates = rows.log, rows.slates
        strata = slates.indptr if rows.conditional else None
        entries = slates.categories.indptr
        return Design.of(self.columns(rows), log.outcome, keep, log.indptr, strata, entries, offset)

    def log_weight(self, rows: SlateRows, weights: Weights) -> Floats:
        """The sum, for each row, of the terms that have weights."""
        sizes = len(rows.log), len(rows.slates.share)
        totals = {size: np.zeros(size, np.float32) for size in sizes}  # By row, and by entry.
        for term in self.terms:
            for at, x in term.columns(rows) if term.name in weights else ():
                part = weights[term.name].astype(np.float32).take(at) * x
                totals[np.size(part) if np.ndim(part) else sizes[0]] += part
        return sum(map(rows.slates.per_row, totals.values()), np.zeros(sizes[0], np.float32))
