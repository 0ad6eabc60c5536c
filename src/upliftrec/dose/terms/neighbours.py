"""Whether like items lie just above an item."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from upliftrec._native.arrays import Floats, Ints
from upliftrec._native.jit import kernel
from upliftrec.dose.regression import Column
from upliftrec.dose.rows import SlateRows
from upliftrec.dose.terms.base import Survey, Term
from upliftrec.errors import require

REACH = 4
"""How far up a neighbour may lie. In a grid of four columns, that is the item directly above."""
PATTERNS = (np.arange(1 << REACH)[:, None] >> np.arange(REACH)) & 1
"""Each way in which the places above may hold like items, by those places from the nearest."""


@dataclass(frozen=True)
class Neighbours(Term):
    """For a shared category and then each facet, a level for each of `PATTERNS`.

    Each place above adds its own effect, so a pattern's level is the sum of its places'.
    """

    name = "neighbours"
    forecasts = True

    n_kinds: int

    @classmethod
    def of(cls, survey: Survey) -> Self | None:
        is_ordered = survey.sample.position is not None and survey.longest > 1
        return cls(1 + survey.n_facets) if is_ordered else None

    def prior(self) -> Floats:
        return np.kron(np.eye(self.n_kinds), PATTERNS * 0.5 / np.arange(1, REACH + 1))

    def columns(self, rows: SlateRows) -> list[Column]:
        position, slates = rows.log.position, rows.slates
        if position is None:
            return []
        labels = [(slates.categories.indptr, rows.category)]
        labels += [(np.arange(len(position) + 1), codes) for codes in rows.facet_values]
        found = (_patterns(slates.start, position, *x) for x in labels)
        return [(k * len(PATTERNS) + pattern, pattern > 0) for k, pattern in enumerate(found)]

    def check(self) -> None:
        require(0 < self.n_kinds < 1000, "the kinds of neighbour")


def by_place(weights: Floats) -> Floats:
    """The term's weights as kinds by places above. There may be a further axis."""
    return weights.reshape(-1, len(PATTERNS), *weights.shape[1:])[:, 1 << np.arange(REACH)]


@kernel
def _patterns(start: Ints, position: Ints, indptr: Ints, label: Ints) -> Ints:
    """Rows are alike if they have a label in common. A negative one is like no other."""
    pattern = np.zeros(len(start), np.int32)
    for row in range(len(start)):
        for other in range(max(start[row], row - REACH), row):
            apart, alike = position[row] - position[other], False
            for j in range(indptr[row], indptr[row + 1]):
                for k in range(indptr[other], indptr[other + 1]):
                    alike |= (label[j] == label[k]) & (label[j] >= 0)
            if 0 < apart <= REACH:
                pattern[row] |= alike << (apart - 1)
    return pattern
