"""When each item was shown, and from that, how ages and periods are laid out."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self

import numpy as np

from upliftrec._native.arrays import Bools, Floats, Ints
from upliftrec._native.blocks import Blocks
from upliftrec.data.impressions import Impressions
from upliftrec.dose.freshness.model import KNOTS, AgeScale

_GAPS_BEFORE_NEW = 5  # An item that was there all along waits this long once in 150 times.
_FEWEST_ROWS, _MOST_ITEMS = 10, 100_000
_HOUR = 3600
_STRAY, _TIMES_PER_BLOCK = 3, 2000


@dataclass(frozen=True)
class Lives:
    """One entry for each item. Those of blocks add up to those of the log."""

    first: Floats
    last: Floats
    shown: Floats

    @classmethod
    def of(cls, logs: Blocks[Impressions]) -> Self:
        """Times far from all the rest, such as a missing one written as 0, are left out."""
        low, high = np.quantile(np.concatenate(logs.sum(_some_times)), [0.01, 0.99])
        margin = _STRAY * (high - low)
        return logs.sum(partial(cls._between, low - margin, high + margin))

    @classmethod
    def _between(cls, low: float, high: float, log: Impressions) -> Self:
        assert log.time is not None
        item, time = log.item, log.time
        if not (usual := (time >= low) & (time <= high)).all():
            item, time = item[usual], time[usual]
        first, last = np.full(log.n_items, np.inf), np.full(log.n_items, -np.inf)
        np.minimum.at(first, item, time)
        np.maximum.at(last, item, time)
        return cls(first, last, np.bincount(item, minlength=log.n_items).astype(float))

    def covers(self, log: Impressions) -> Bools:
        """Whether each row's time was counted."""
        assert log.time is not None
        return (log.time >= self.first.min()) & (log.time <= self.last.max())

    def __add__(self, other: Self) -> Self:
        first, last = np.minimum(self.first, other.first), np.maximum(self.last, other.last)
        return type(self)(first, last, self.shown + other.shown)

    @cached_property
    def span(self) -> Floats:
        return np.maximum(self.last - self.first, 0)

    @cached_property
    def start(self) -> float:
        """When the log began in earnest."""
        return self.quantile(self.first, 0.01)

    @cached_property
    def born(self) -> Floats:
        """An item that was never shown may be long dead, so it counts as one of the oldest."""
        return np.where(self.shown > 0, self.first, self.start)

    @cached_property
    def gap(self) -> Floats:
        """The time between an item's showings, with the usual one as one more of them."""
        again = self.shown > 1
        usual = np.median(self.span[again] / (self.shown[again] - 1)) if again.any() else 0.0
        return (self.span + usual) / np.maximum(self.shown, 1)

    @cached_property
    def is_new(self) -> Bools:
        """Whether the item first appears too late to have been there from the start."""
        return self.born - self.start > _GAPS_BEFORE_NEW * self.gap

    @cached_property
    def followed(self) -> Ints:
        """The items whose clicks are followed over time, ascending."""
        enough = np.flatnonzero((self.shown >= _FEWEST_ROWS) & (self.span > 0))
        return np.sort(enough[np.argsort(-self.shown[enough], kind="stable")[:_MOST_ITEMS]])

    @cached_property
    def scale(self) -> AgeScale:
        oldest = self.quantile(self.span, 0.99, self.followed)
        unit = min(_HOUR, oldest / 100)
        return AgeScale(unit, float(np.log1p(oldest / unit)) / (KNOTS - 1))

    def projected(self) -> Floats:
        """`shown`, had the end of the log not cut the lives of the newest items short."""
        life = self.quantile(self.span, 0.5, np.flatnonzero(self.is_new))
        so_far = self.last.max() - self.born + self.gap
        return self.shown * np.where(self.is_new, np.maximum(life / (so_far + 1e-9), 1), 1)

    def quantile(self, values: Floats, level: float, items: Ints | slice = slice(None)) -> float:
        """Over the rows of `items`."""
        order = np.argsort(values := values[items])  # NumPy 1 has no weighted quantile.
        rows = self.shown[items][order].cumsum(dtype=float)
        return float(values[order[np.searchsorted(rows / rows[-1], level)]])


def _some_times(log: Impressions) -> list[Floats]:
    assert log.time is not None
    return [log.time[:: len(log) // _TIMES_PER_BLOCK + 1]]
