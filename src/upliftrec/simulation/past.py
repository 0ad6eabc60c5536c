"""What users remember of earlier visits, and what it does to an item's appeal."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array, vstack

from upliftrec._native.arrays import Floats, Ints
from upliftrec.simulation.settings import WorldSettings


@dataclass(frozen=True)
class Past:
    """The memory of consecutive users, as it stood after the visits of `day`."""

    settings: WorldSettings
    first: int
    """The user of row 0."""
    day: int
    passed: Any
    """Users by items, sparse: how often each was viewed and not clicked."""
    clicked: Any
    boredom: Floats
    """Users by categories: the log-odds that recent shares and clicks take off."""

    @classmethod
    def blank(cls, settings: WorldSettings, users: slice) -> Self:
        count = users.stop - users.start
        never = csr_array((count, settings.items), dtype=np.float32)
        return cls(settings, users.start, 0, never, never, np.zeros((count, settings.categories)))

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        day = max(part.day for part in parts)
        return replace(
            parts[0],
            day=day,
            passed=vstack([part.passed for part in parts], "csr"),
            clicked=vstack([part.clicked for part in parts], "csr"),
            boredom=np.concatenate([part.boredom * part._left(day) for part in parts]),
        )

    def after(
        self, users: Ints, day: int, passed: Ints, clicked: Ints, shares: Floats, clicks: Floats
    ) -> Self:
        """With one more visit of `users`: lists padded with -1, then tables by category."""
        s, rows = self.settings, users - self.first

        def counts(lists: Ints) -> Any:
            visit, slot = np.nonzero(lists >= 0)
            cells = rows[visit], lists[visit, slot]
            return csr_array((np.ones(len(visit), np.float32), cells), self.passed.shape)

        # Scaled so that a typical user who always gets one share arrives with that recent share.
        per_visit = 1 / self._left(self.day + s.visit_gap) - 1
        boredom = self.boredom * self._left(day)
        boredom[rows] += s.boredom * per_visit * shares + s.boredom_clicks * clicks
        return replace(
            self,
            day=day,
            passed=self.passed + counts(passed),
            clicked=self.clicked + counts(clicked),
            boredom=boredom,
        )

    def bored(self, users: Ints, day: int) -> Floats:
        """Users by categories: the log-odds that each loses on that day."""
        return self.boredom[users - self.first] * self._left(day)

    def worn(self, users: Ints, items: Ints) -> Floats:
        """The log-odds that each user's row of items loses to earlier showings."""
        s = self.settings
        if not items.size or not (s.repeats or s.repeats_clicked):
            return np.zeros(items.shape)
        cells = (users - self.first).repeat(items.shape[1]), items.ravel()
        passed, clicked = (np.log1p(counts[cells]) for counts in (self.passed, self.clicked))
        return (s.repeats * passed + s.repeats_clicked * clicked).reshape(items.shape)

    def _left(self, day: int) -> float:
        s = self.settings
        return float(0.5 ** min((day - self.day) * s.day_hours / s.boredom_hours, 500))
