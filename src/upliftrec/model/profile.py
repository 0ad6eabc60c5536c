"""What a model remembers of its log as a whole: enough to tell its age, and a broken successor."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from upliftrec._native.arrays import Floats, Ints
from upliftrec._native.blocks import Blocks
from upliftrec.data.catalog import Membership
from upliftrec.data.impressions import Impressions
from upliftrec.errors import require

_COLUMNS = ("slate", "time", "position", "viewed", "score")
"""Those whose loss makes a fit worse. They are named as `Log` names them."""


class _Sums(NamedTuple):
    users: int
    outcome: float
    shown: Ints
    times: list[float]


@dataclass(frozen=True)
class Profile:
    rows: int
    users: int
    """Anonymous visitors included."""
    outcome: float
    """The mean over the rows."""
    share: Floats
    """Each of the log's categories' share of the rows."""
    period: tuple[float, float] | None
    """The first and the last time, in seconds."""
    columns: tuple[str, ...]
    """The optional columns that the log had."""

    @classmethod
    def of(cls, blocks: Blocks[Impressions], sample: Impressions, categories: Membership) -> Self:
        """`sample` is any part of the log that `blocks` hold."""
        users, outcome, shown, times = blocks.sum(_sums)
        rows, sets = int(shown.sum()), categories.sets
        by_set = np.bincount(categories.set_of, shown, len(sets)) / sets.lengths
        share = np.bincount(sets.values, by_set[sets.rows], categories.n_categories) / rows
        period = (min(times), max(times)) if times else None
        columns = tuple(name for name in _COLUMNS if getattr(sample, name) is not None)
        return cls(rows, users, outcome / rows, share, period, columns)

    def check(self) -> None:
        require(self.rows > 0 and self.users > 0 and 0 <= self.outcome < np.inf, "the log's size")
        require(self.share.ndim == 1 and np.isfinite(self.share).all(), "the log's shares")
        require(self.period is None or np.isfinite(self.period).all(), "the log's times")


def _sums(log: Impressions) -> _Sums:
    times = [] if log.time is None or not len(log) else [log.time.min(), log.time.max()]
    shown = np.bincount(log.item, minlength=log.n_items)
    return _Sums(log.n_users, float(log.outcome.sum(dtype=float)), shown, list(map(float, times)))
