"""How many clicks a slate gets. The click model says only which of its items gets them.

With S the sum of the items' weights, a slate expects S / (1 + competition · S) clicks, times a
factor for its most crowded category. Crowding may also cost the same user's later slates.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from upliftrec._native.arrays import Floats, Ints
from upliftrec.dose.rows import SlateRows
from upliftrec.errors import require

LASTING = 0.5
"""The log shows the cost to later slates under the old lists. None or all of it may be saved."""
LEVELS = np.unique(np.r_[np.arange(1, 11), np.geomspace(10, 2000, 20).astype(int)])
"""Numbers of slots or of rows, in steps that widen."""


@dataclass(frozen=True)
class Totals:
    length: int
    """That of the slates that hold most of the log."""
    clicks: float
    """The mean number in such a slate."""
    competition: float
    """0 where clicks are independent, and 1 where a slate gets at most one."""
    clicked_only: bool
    """Whether slates without a click are missing from the log."""
    elasticity: Floats
    """By regression, how a slate's clicks follow the two parts of S: items, and curves."""
    elasticity_root: Floats
    """2 by 2, for its errors."""
    crowding: Floats
    """For each of `LEVELS` up to `length`: the log of the factor on the slate itself."""
    root: Floats
    """Levels by k, for its errors."""
    later: Floats
    """2 by levels: what crowding costs the user's later slates, and the error of that."""

    @property
    def long_run(self) -> Floats:
        """What lists are filled by."""
        return self.crowding + LASTING * self.later[0]

    def level(self, largest: Floats | Ints, n: Ints | int) -> Ints:
        """Where a list of `n` with this largest category stands. Slots or share, the milder."""
        slots = largest * np.minimum(1, self.length / n)
        return np.minimum(level_of(slots), len(self.crowding) - 1)

    def check(self) -> None:
        shape = self.crowding.shape
        require(len(shape) == 1 and len(self.crowding) and self.length > 0, "crowding")
        require(self.root.shape[:-1] == shape and np.abs(self.crowding).max() < 50, "crowding")
        require(self.later.shape == (2, *shape) and np.abs(self.later).max() < 50, "crowding")
        elasticity = np.column_stack([self.elasticity, self.elasticity_root])
        require(elasticity.shape == (2, 3) and np.abs(elasticity).max() < 50, "elasticity")
        require(np.isfinite(self.root).all() and 0 <= self.competition <= 1, "competition")
        require(0 <= self.clicks < np.inf, "clicks")


def largest(rows: SlateRows) -> Floats:
    """The slots of each slate's largest category."""
    if not len(rows.log):
        return np.zeros(0)
    return np.maximum.reduceat(
        rows.slates.slots, rows.slates.categories.indptr[rows.slates.indptr[:-1]]
    )


def level_of(count: Floats | Ints | int) -> Ints:
    return np.maximum(np.searchsorted(LEVELS, count + 0.499, "right") - 1, 0)


class Counts(NamedTuple):
    """By the length of a slate."""

    slates: Floats
    clicks: Floats
    pairs: Floats
    """Ordered pairs of clicks in one slate."""
    empty: Floats

    @classmethod
    def of(cls, rows: SlateRows) -> Self:
        length = np.minimum(np.diff(rows.slates.indptr), LEVELS[-1])
        clicks = rows.by_slate(rows.log.outcome > 0)
        parts = np.ones(len(clicks)), clicks, clicks * (clicks - 1), clicks == 0
        return cls(*(np.bincount(length, x, LEVELS[-1] + 1).astype(float) for x in parts))

    @property
    def length(self) -> int:
        return int(np.argmax(self.slates * np.arange(len(self.slates))))

    @property
    def lengths_differ(self) -> bool:
        """Whether a twentieth of the clicks are in slates much longer or shorter than usual."""
        ratio = np.arange(len(self.slates)) / self.length
        return bool(self.clicks[(ratio >= 3 / 2) | (ratio <= 2 / 3)].sum() > self.clicks.sum() / 20)

    @property
    def rate(self) -> float:
        """Clicks per slate."""
        return float(self.clicks.sum() / self.slates.sum())

    @property
    def usual_clicks(self) -> float:
        return float(self.clicks[self.length] / self.slates[self.length])

    @property
    def competition(self) -> float:
        """How far slates with two clicks fall short of what independent rows would give."""
        length = np.maximum(np.arange(len(self.slates)), 1)
        independent = (self.clicks**2 / np.maximum(self.slates, 1) * (1 - 1 / length)).sum()
        return float(np.clip(1 - (self.pairs.sum() + 1) / (independent + 1), 0, 1))

    @property
    def elasticity(self) -> float:
        """Of a usual slate's clicks in S, as `competition` implies."""
        return 1 - self.competition * min(self.rate, 0.9)

    @property
    def clicked_only(self) -> bool:
        """Whether slates without a click are far fewer than independent rows would give."""
        rate = self.clicks / np.maximum(self.slates, 1)
        unclicked = 1 - rate / np.maximum(np.arange(len(rate)), 1)
        return bool(self.empty.sum() * 20 + 5 < self.slates @ unclicked ** np.arange(len(rate)))
