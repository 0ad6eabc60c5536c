"""Clicks observed and expected for each item, by its age and by the period.

Rows are compared only within a slate, so nothing that all items share can pass for freshness: not a
season, a busy hour or a change of audience.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from upliftrec._native.arrays import Bools, Floats, Ints
from upliftrec.data.impressions import Impressions
from upliftrec.dose.clicks import ClickModel
from upliftrec.dose.freshness.lives import Lives
from upliftrec.dose.freshness.model import KNOTS
from upliftrec.dose.rows import SlateRows, cell_sums

PERIODS = 24
_GROWTH = 1.25
EDGES = (_GROWTH ** np.arange(PERIODS + 1) - 1) / (_GROWTH**PERIODS - 1)
"""Periods run back from an item's last showing, in parts of its life, and grow longer."""
_RUN = 10


def telling_rows(rows: SlateRows, model: ClickModel, lives: Lives) -> tuple[Bools, Ints]:
    """The rows that say which item gets a click, and the slate of each of those, from 0.

    Where slates are not whole, or hold one item, runs of a user's rows stand in for them.
    """
    log = rows.log
    if rows.conditional and model.curves.length > 1:
        slate = rows.slate
    else:
        slate = np.cumsum((np.arange(len(log)) - log.indptr[log.user]) % _RUN == 0)
    clicked = np.bincount(slate, log.outcome) > 0
    kept = rows.viewed & clicked[slate] & lives.covers(log)
    return kept, (clicked.cumsum() - 1)[slate[kept]].astype(np.int32)


class Tally(NamedTuple):
    """Each table has a row for each item of `Lives.followed`."""

    by_age: Floats
    """Observed and expected, by items by knots. A row counts partly toward the two around it."""
    by_period: Floats
    """Observed and expected, by items by periods."""
    squares: Floats
    """2 by items: the squared residuals of rows, and those of each user's rows together."""
    rivalry: float
    """The sum of expected clicks times the row's own part of its slate."""

    @property
    def dispersion(self) -> Floats:
        """How many times noisier each item's clicks are than a Poisson count."""
        return (self.squares.max(0) + 3) / (self.by_period[0].sum(1) + 3)


@dataclass(frozen=True)
class Showings:
    """The telling rows of a block. A weight is `scale` × link(`odds` × the item's part)."""

    indptr: Ints
    slate: Ints
    outcome: Floats
    scale: Floats
    odds: Floats
    bounded: bool
    item: Ints
    """Its row of a `Tally`. The items that are not followed share one more."""
    age: Floats
    """In knots."""
    is_new: Bools
    period: Ints

    @classmethod
    def of(
        cls, lives: Lives, log: Impressions, slate: Ints, scale: Floats, odds: Floats, bounded: bool
    ) -> Self:
        assert log.time is not None
        row = np.full(log.n_items, len(lives.followed), np.int32)
        row[lives.followed] = np.arange(len(lives.followed))
        lived, span = log.time - lives.first[log.item], lives.span[log.item]
        back = 1 - lived / np.maximum(span, 1e-9)
        period = np.log1p(back.clip(0) * (_GROWTH**PERIODS - 1)) / np.log(_GROWTH)
        return cls(
            log.indptr, slate, log.outcome, scale.astype(np.float32), odds.astype(np.float32),
            bounded, row[log.item], lives.scale.locate(lived).astype(np.float32),
            lives.is_new[log.item], np.minimum(period, PERIODS - 1).astype(np.int8),
        )  # fmt: skip


def tally(levels: Floats, curves: Floats | None, path: Floats | None, rows: Showings) -> Tally:
    """`levels` and `curves` add to the log-odds. `path`, items by periods, scales the weights."""
    n = len(levels)
    knot = rows.age.astype(np.int32)
    onward = rows.age - knot
    odds = rows.odds * np.exp(np.append(levels, 0))[rows.item]
    if curves is not None:
        at = knot + KNOTS * rows.is_new
        odds *= np.exp(curves.take(at) + onward * np.diff(curves.ravel()).take(at))
    weight = rows.scale * (odds / (1 + odds) if rows.bounded else odds) + 1e-30
    period = rows.item * PERIODS + rows.period
    if path is not None:
        weight *= np.exp(np.pad(path, ((0, 1), (0, 0)))).take(period)
    part = weight / np.bincount(rows.slate, weight)[rows.slate]
    expected = part * np.bincount(rows.slate, rows.outcome)[rows.slate]

    def sums(cell: Ints, values: Floats, width: int) -> Floats:
        return np.bincount(cell, values, (n + 1) * width).reshape(-1, width)[:n].astype(np.float32)

    age, by_age, by_period = rows.item * KNOTS + knot, [], []
    for values in (rows.outcome, expected):
        above = values * onward
        by_age.append(sums(age, values - above, KNOTS) + sums(age + 1, above, KNOTS))
        by_period.append(sums(period, values, PERIODS))
    residual = rows.outcome - expected
    of_user = cell_sums(rows.indptr, rows.item, residual)
    squares = np.array([sums(rows.item, residual * x, 1)[:, 0] for x in (residual, of_user)])
    rivalry = float(expected @ (part * (rows.item < n)))
    return Tally(np.array(by_age), np.array(by_period), squares, rivalry)
