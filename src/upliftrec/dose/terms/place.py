"""Where an item was shown."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from upliftrec._native.arrays import Floats, Ints
from upliftrec.dose.regression import Column
from upliftrec.dose.rows import SlateRows, running_sums
from upliftrec.dose.terms.base import BASELINE, SEQUENTIAL, WITHIN, Survey, Term
from upliftrec.errors import require

_MOST_CONTEXTS = 200
# Each early position is its own level. Deep ones share, in steps that widen.
_EDGES = np.unique(np.r_[np.arange(1, 22), np.geomspace(21, 2000, 16).astype(int)])


@dataclass(frozen=True)
class Position(Term):
    """A level for each position, around a power of it."""

    name = "position"
    fits = (BASELINE, SEQUENTIAL, WITHIN)
    forecasts = True

    edges: Ints
    first: int
    """The position of the top row."""

    @classmethod
    def of(cls, survey: Survey) -> Self | None:
        position = survey.sample.position
        if position is None or not position.max():
            return None
        return cls(_EDGES[position.max() >= _EDGES], int(position.min()))

    def prior(self) -> Floats:
        depth = np.log(np.maximum(np.r_[0, self.edges] - self.first, 0) + 1)
        return np.column_stack([depth, 0.3 * np.eye(len(depth))])

    def levels(self, position: Ints) -> Ints:
        table = np.searchsorted(self.edges, np.arange(_EDGES[-1] + 1), "right")
        return table.astype(np.int32).take(position, mode="clip")

    def columns(self, rows: SlateRows) -> list[Column]:
        position = rows.log.position
        return [] if position is None else [(self.levels(position), 1.0)]

    def check(self) -> None:
        require(self.edges.ndim == 1 and 0 <= self.first < 2**31, "positions")


@dataclass(frozen=True)
class Context(Term):
    """A level for each common value of the context columns. The rest share one."""

    name = "context"
    fits = (BASELINE, SEQUENTIAL, WITHIN)

    level: Ints
    """For each value, and last for unknown ones."""

    @classmethod
    def of(cls, survey: Survey) -> Self | None:
        log = survey.sample
        if log.context is None:
            return None
        counts = np.bincount(log.context[log.context >= 0], minlength=log.n_contexts)
        common = np.argsort(-counts, kind="stable")[:_MOST_CONTEXTS]
        level = np.zeros(log.n_contexts + 1, np.int32)
        level[common] = np.arange(1, len(common) + 1)
        return cls(level)

    def prior(self) -> Floats:
        return np.eye(self.level.max() + 1)

    def columns(self, rows: SlateRows) -> list[Column]:
        context = rows.log.context
        return [] if context is None else [(self.level[codes], 1.0) for codes in context.T]

    def check(self) -> None:
        require(self.level.ndim == 1 and self.level.dtype.kind == "i", "contexts")
        require(0 <= self.level.min() <= self.level.max() <= _MOST_CONTEXTS, "contexts")


@dataclass(frozen=True)
class LastViewed(Term):
    """The row at which a user stopped. If clicks decide where that is, its rate is not typical.

    The end of a full slate has a level of its own.
    """

    name = "last viewed"
    fits = (BASELINE, SEQUENTIAL, WITHIN)

    longest: int

    @classmethod
    def of(cls, survey: Survey) -> Self | None:
        return None if survey.sample.position is None or survey.longest < 2 else cls(survey.longest)

    def prior(self) -> Floats:
        return np.diag([3.0, 1.0])

    def columns(self, rows: SlateRows) -> list[Column]:
        depth = rows.by_slate(rows.viewed)[rows.slate]
        so_far = running_sums(rows.slates.indptr, np.zeros(len(depth), np.int32), rows.viewed)
        return [((depth >= self.longest).astype(np.int32), so_far == depth)]


@dataclass(frozen=True)
class RankInCategory(Term):
    """How many items of the same category lie above.

    A ranker that fills each category best first makes a category's fifth item worse than its first.
    Without the ranker's score, that would pass for fatigue.
    """

    name = "rank in category"

    @classmethod
    def of(cls, survey: Survey) -> Self | None:
        log = survey.sample
        return cls() if log.score is None and log.position is not None else None

    def prior(self) -> Floats:
        return np.array([[0.5, 0], [0, 0.1]])

    def columns(self, rows: SlateRows) -> list[Column]:
        slates = rows.slates
        entries = slates.categories.indptr[slates.indptr]
        above = running_sums(entries, rows.category, slates.portion) - slates.portion
        return [(0, np.log1p(above)), (1, above > 0.01)]
