"""How much a category is liked, beyond what the ranker's score says: by all, and by one user."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from upliftrec._native.arrays import Floats
from upliftrec.dose import history
from upliftrec.dose.regression import Column
from upliftrec.dose.rows import SlateRows, running_sums
from upliftrec.dose.terms.base import BASELINE, SEQUENTIAL, WITHIN, Survey, Term, Trait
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

    def log_value(self, weights: Floats) -> dict[Trait, Floats]:
        return {Trait.ONE: weights[:-1]}

    def check(self) -> None:
        require(0 < self.n_categories <= 256, "the number of categories")


class _FromHistory(Term):
    feature: ClassVar[int]
    trait: ClassVar[Trait]
    fits = (SEQUENTIAL,)
    forecasts = True

    def columns(self, rows: SlateRows) -> list[Column]:
        assert rows.past is not None
        return [(0, rows.past[:, self.feature])]

    def log_value(self, weights: Floats) -> dict[Trait, Floats]:
        return {self.trait: weights}


@dataclass(frozen=True)
class Interest(_FromHistory):
    """The user's earlier clicks in the category, over those expected: what the ranker misses."""

    name = "interest"
    feature, trait = history.INTEREST, Trait.INTEREST


@dataclass(frozen=True)
class UsualShare(_FromHistory):
    """The category's share of the user's earlier slates: what the ranker has made of them."""

    name = "usual share"
    feature, trait = history.USUAL_SHARE, Trait.USUAL_SHARE


@dataclass(frozen=True)
class UsualScore(Term):
    """The category's mean score in the user's earlier slates, against those slates' own means.

    Once a re-ranker evens out the shares, this is where the ranker's knowledge of a user shows.
    """

    name = "usual score"
    fits = (SEQUENTIAL,)

    @classmethod
    def of(cls, survey: Survey) -> Self | None:
        return cls() if survey.sample.score is not None and survey.longest > 1 else None

    def columns(self, rows: SlateRows) -> list[Column]:
        assert rows.score_weight is not None
        slates, entries = rows.slates, rows.slates.categories.indptr

        def earlier(x: Floats) -> Floats:
            user, slate = (entries[runs] for runs in (rows.log.indptr, slates.indptr))
            return running_sums(user, rows.category, x) - running_sums(slate, rows.category, x)

        mean = rows.by_slate(rows.score_weight) / np.diff(slates.indptr)
        above = slates.per_entry(rows.score_weight - mean[rows.slate]) * slates.portion
        return [(0, earlier(above) / (earlier(slates.portion) + 2))]
