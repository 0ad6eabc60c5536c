"""What earlier visits do to a click: an item's repeats, and boredom with a category."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from upliftrec._native.arrays import Floats
from upliftrec.dose import recency, showings
from upliftrec.dose.regression import Column
from upliftrec.dose.rows import SlateRows
from upliftrec.dose.terms.base import SEQUENTIAL, Survey, Term, Trait
from upliftrec.errors import require

COUNTS = np.arange(showings.MOST + 1)


class _Repeats(Term):
    """A level for each count of earlier showings, which is 0 for none."""

    kind: ClassVar[int]
    forecasts = True
    plausible = np.array([0.4, 0.3, 0.2])
    shapes = np.column_stack([np.log1p(COUNTS), COUNTS > 0, np.log(np.maximum(COUNTS, 3) / 3)])
    """A slope in the log of the showings, a step at the first repeat, and a later slope."""

    @classmethod
    def of(cls, survey: Survey) -> Self | None:
        return cls() if survey.ordered else None

    def tally(self, rows: SlateRows) -> Floats:
        assert rows.showings is not None
        return np.array([np.count_nonzero(rows.showings[rows.informative, self.kind])], float)

    def given(self, totals: Floats) -> Self | None:
        return self if totals.item() else None

    def prior(self) -> Floats:
        return self.shapes * 3 * self.plausible

    def columns(self, rows: SlateRows) -> list[Column]:
        assert rows.showings is not None
        count = rows.showings[:, self.kind]
        return [(count.astype(np.int32), count > 0)]


@dataclass(frozen=True)
class PassedOver(_Repeats):
    """Impression discounting (Lee and others 2014). It may be weariness or revealed taste."""

    name = "passed over"
    kind = showings.PASSED


@dataclass(frozen=True)
class ClickedBefore(_Repeats):
    name = "clicked before"
    kind = showings.CLICKED


@dataclass(frozen=True)
class ShownBefore(Term):
    """Showings of either kind. If outcomes only revealed taste, their number would say nothing."""

    name = "shown before"

    @classmethod
    def of(cls, survey: Survey) -> Self | None:
        return cls() if survey.ordered else None

    def columns(self, rows: SlateRows) -> list[Column]:
        assert rows.showings is not None
        return [(0, np.log1p(np.add(*rows.showings.T), dtype=np.float32))]


@dataclass(frozen=True)
class RecentShare(Term):
    """A slope in the recent share for each category, and last the overall one."""

    name = "recent share"
    forecasts = True
    plausible: ClassVar[Floats] = np.array([1.5, 0.5])

    n_categories: int

    @classmethod
    def of(cls, survey: Survey) -> Self | None:
        return cls(survey.n_categories) if survey.ordered else None

    @property
    def shapes(self) -> Floats:
        return np.column_stack(
            [np.ones(self.n_categories + 1), np.eye(self.n_categories + 1)[:, :-1]]
        )

    def prior(self) -> Floats:
        return self.shapes * 3 * self.plausible[np.minimum(np.arange(self.n_categories + 1), 1)]

    def columns(self, rows: SlateRows) -> list[Column]:
        assert rows.recency is not None
        return [(rows.category, rows.recency[recency.SHARE])]

    def log_value(self, weights: Floats) -> dict[Trait, Floats]:
        return {Trait.RECENT_SHARE: weights[:-1]}

    def check(self) -> None:
        require(0 < self.n_categories <= 256, "the number of categories")


@dataclass(frozen=True)
class RecentClicks(Term):
    """The log of one more than the recent clicks in the category. A ranker may react to them."""

    name = "recent clicks"
    fits = (SEQUENTIAL,)
    forecasts = True

    @classmethod
    def of(cls, survey: Survey) -> Self | None:
        return cls() if survey.ordered else None

    def columns(self, rows: SlateRows) -> list[Column]:
        assert rows.recency is not None
        return [(0, rows.recency[recency.CLICKS])]

    def log_value(self, weights: Floats) -> dict[Trait, Floats]:
        return {Trait.RECENT_CLICKS: weights}
