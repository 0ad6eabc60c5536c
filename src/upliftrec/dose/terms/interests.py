"""How much a category is liked, beyond what the ranker's score says: by all, and by one user."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from upliftrec._native.arrays import Floats
from upliftrec.dose import history
from upliftrec.dose.regression import Column
from upliftrec.dose.rows import SlateRows
from upliftrec.dose.terms.base import BASELINE, SEQUENTIAL, WITHIN, Offer, Survey, Term
from upliftrec.errors import require


@dataclass(frozen=True)
class Category(Term):
    """A level for each category, and last the overall one."""

    name = "category"
    fits = (BASELINE, SEQUENTIAL, WITHIN)
    forecasts = True

    n_categories: int

    @classmethod
    def of(cls, survey: Survey) -> Self:
        return cls(survey.n_categories)

    def prior(self) -> Floats:
        n = self.n_categories
        return np.column_stack([np.full(n + 1, 10), 0.5 * np.eye(n + 1, n)])

    def columns(self, rows: SlateRows) -> list[Column]:
        return [(rows.category, 1.0)]

    def log_value(self, weights: Floats, offer: Offer) -> Floats:
        return weights[None, :-1]

    def check(self) -> None:
        require(0 < self.n_categories <= 256, "the number of categories")


class _FromHistory(Term):
    feature: ClassVar[int]
    fits = (SEQUENTIAL,)
    forecasts = True

    def columns(self, rows: SlateRows) -> list[Column]:
        assert rows.past is not None
        return [(0, rows.past[:, self.feature])]

    def log_value(self, weights: Floats, offer: Offer) -> Floats:
        return weights[0] * offer.history[:, self.feature]


@dataclass(frozen=True)
class Interest(_FromHistory):
    """The user's earlier clicks in the category, over those expected: what the ranker misses."""

    name = "interest"
    feature = history.INTEREST


@dataclass(frozen=True)
class UsualShare(_FromHistory):
    """The category's share of the user's earlier slates: what the ranker has made of them."""

    name = "usual share"
    feature = history.USUAL_SHARE


@dataclass(frozen=True)
class RecentClicks(_FromHistory):
    """The user's latest clicks in the category, which a ranker may react to."""

    name = "recent clicks"
    feature = history.RECENT_CLICKS
