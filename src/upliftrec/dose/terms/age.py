"""How old an item was. `dose.freshness` measures that effect; here it only keeps others honest."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from upliftrec._native.arrays import Floats
from upliftrec.dose.freshness.model import KNOTS, AgeScale
from upliftrec.dose.regression import Column
from upliftrec.dose.rows import SlateRows
from upliftrec.dose.terms.base import Survey, Term


@dataclass(frozen=True)
class Age(Term):
    """A level for each age of a new item. One that is shown again is also older."""

    name = "age"

    scale: AgeScale
    born: Floats
    """For each item, or NaN if it was there from the start."""

    @classmethod
    def of(cls, survey: Survey) -> Self | None:
        lives = survey.lives
        if lives is None or not lives.is_new[lives.followed].any():
            return None
        return cls(lives.scale, np.where(lives.is_new, lives.born, np.nan))

    def prior(self) -> Floats:
        return 0.5 * np.tri(KNOTS).T

    def columns(self, rows: SlateRows) -> list[Column]:
        assert rows.log.time is not None
        age = rows.log.time - self.born[rows.log.item]
        is_new = ~np.isnan(age)
        return [(np.rint(self.scale.locate(np.where(is_new, age, 0))).astype(np.int32), is_new)]
