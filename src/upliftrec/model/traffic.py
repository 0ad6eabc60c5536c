"""How many users come in a week or a few, and how much their totals vary: what sizes a trial."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from upliftrec._native.arrays import Floats
from upliftrec._native.blocks import BlockSum
from upliftrec.data.impressions import Impressions
from upliftrec.errors import require
from upliftrec.methods.trial import DAY
from upliftrec.stats.contrasts import capped

_DAYS = (7, 14, 28)


@dataclass(frozen=True)
class Period:
    """The last days of a log."""

    days: int | None
    """None for the whole of a log that has no times, or that covers under half a day."""
    users: int
    spread: float
    """The variance of a user's total, over the square of its mean."""

    def check(self) -> None:
        require(self.users > 1 and 0 < self.spread < math.inf, "the traffic")


def traffic(total: BlockSum[Impressions], times: tuple[float, float] | None) -> tuple[Period, ...]:
    """The shortest period first. `times` are the first and last of the log that `total` sums."""
    first, last = times or (0.0, 0.0)
    span = (last - first) / DAY
    lengths: list[int | None] = [None]
    if span >= 0.5:
        lengths = [*sorted({min(days, math.ceil(span)) for days in _DAYS})]
    starts = [None if days is None else last - days * DAY for days in lengths]
    sums = total(partial(_moments, starts)).tolist()
    return tuple(
        Period(days, int(users), max(squares * users / outcome**2 - 1, 1e-6))
        for days, (users, outcome, squares) in zip(lengths, sums, strict=True)
        if users > 1 and outcome
    )


def _moments(starts: list[float | None], log: Impressions) -> Floats:
    """For each period, the sums of the powers 0, 1 and 2 of each active user's total."""
    edges, moments = log.indptr[:-1][np.diff(log.indptr) > 0], np.zeros((len(starts), 3))
    for row, start in zip(moments, starts if len(edges) else (), strict=False):
        inside = np.ones(len(log), bool) if start is None or log.time is None else log.time >= start
        totals = np.add.reduceat(log.outcome * inside, edges).astype(float)
        totals = capped(totals[np.logical_or.reduceat(inside, edges)])
        row[:] = len(totals), totals.sum(), totals @ totals
    return moments
