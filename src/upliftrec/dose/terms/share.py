"""A category's share of the slate, and the terms that keep its estimate honest."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from upliftrec._native.arrays import Floats, Ints
from upliftrec.dose import recency
from upliftrec.dose.regression import Column
from upliftrec.dose.rows import SlateRows
from upliftrec.dose.terms.base import BASELINE, SEQUENTIAL, WITHIN, Survey, Term
from upliftrec.errors import require

STEPS = 10
KNOTS = STEPS + 1
GRID = np.linspace(0, 1, KNOTS)
WIDTH = KNOTS + 1
"""A curve's coefficients: a level at each share of `GRID`, then a slope in the log of the slots."""

_WAVES = np.arange(2, 6)
SHAPES = np.zeros((WIDTH, 2 + len(_WAVES)))
"""The log of the slots, the share, then ever faster waves that fade as a smoothing spline's do."""
SHAPES[KNOTS, 0], SHAPES[:KNOTS, 1] = 1, GRID
SHAPES[:KNOTS, 2:] = np.cos(np.pi * np.outer(GRID, _WAVES)) * (2 / _WAVES) ** 2
PLAUSIBLE = np.array([0.2, 0.3, 0.04, 0.08, 0.15, 0.03])
"""Standard deviations of those three parts in the overall curve, then in a category's own."""


def basis(slots: Floats, length: float) -> Floats:
    """Its product with a curve's coefficients is the curve at these slots of a list."""
    hats = np.maximum(1 - np.abs(np.minimum(slots / length, 1)[..., None] - GRID) * STEPS, 0)
    return np.concatenate([hats, np.log(np.maximum(slots, 1))[..., None]], -1)


def hierarchy(n_categories: int) -> tuple[Floats, Ints]:
    """`SHAPES` for all and for each category, and which of `PLAUSIBLE` goes with each column."""
    part = np.minimum(np.arange(SHAPES.shape[1]), 2)
    members = np.column_stack([np.ones(n_categories + 1), np.eye(n_categories + 1, n_categories)])
    return np.kron(members, SHAPES), np.r_[part, 3 + np.tile(part, n_categories)]


@dataclass(frozen=True)
class Share(Term):
    """A curve for each category, and last the overall one, which new categories follow."""

    name = "share"
    fits = (BASELINE, SEQUENTIAL, WITHIN)
    forecasts = True

    n_categories: int
    out_of: int = 0
    """If not 0, a category's slots are read as a share of so many, however long the list is."""

    @classmethod
    def of(cls, survey: Survey) -> Self:
        return cls(survey.n_categories, survey.longest * survey.by_slots)

    def prior(self) -> Floats:
        shapes, part = hierarchy(self.n_categories)
        return shapes * 3 * PLAUSIBLE[part]

    def columns(self, rows: SlateRows) -> list[Column]:
        return self.at(rows, rows.slates.share, rows.log_slots)

    def at(self, rows: SlateRows, share: Floats, log_slots: Floats) -> list[Column]:
        if self.out_of:
            length = rows.slates.per_entry(rows.slates.length).astype(np.float32)
            share = np.minimum(share * length / self.out_of, 1)
        place = share * np.float32(STEPS)
        knot = np.minimum((place + 1e-4).astype(np.int32), STEPS - 1)
        onward = (place - knot.astype(np.float32)).round(3)
        first = rows.category * WIDTH
        return [(first + knot, 1 - onward), (first + knot + 1, onward), (first + KNOTS, log_slots)]

    def check(self) -> None:
        require(0 < self.n_categories <= 256 and self.out_of >= 0, "the number of curves")


@dataclass(frozen=True)
class UserMeanShare(Term):
    """The category's mean slots, position and recent share over a user's slates (Mundlak 1978).

    It takes up whatever the ranker knows of the user's lasting interests, which leaves the curves
    to be estimated from differences between one user's slates, as fixed effects would.
    """

    name = "user's mean share"
    fits = (WITHIN,)

    n_categories: int

    @classmethod
    def of(cls, survey: Survey) -> Self:
        return cls(survey.n_categories)

    def prior(self) -> Floats:
        n = self.n_categories
        return np.kron(np.column_stack([np.ones(n), 0.2 * np.eye(n)]), np.diag([3, 6, 6, 1]))

    def columns(self, rows: SlateRows) -> list[Column]:
        assert rows.weight is not None
        slates, position = rows.slates, rows.log.position
        weight, varying = slates.per_entry(rows.weight), [rows.log_slots, slates.share]
        varying.append(0 * weight if rows.recency is None else rows.recency[recency.SHARE])
        if position is not None:
            varying.append(slates.per_entry(np.log1p(position, dtype=np.float32)))
        mean = rows.user_mean(weight)
        return [(4 * rows.category + k, mean(x)) for k, x in enumerate(varying)]


@dataclass(frozen=True)
class LaterShare(Term):
    """A check. Shares that are yet to come predict clicks only by reaction to them, or by drift."""

    name = "later share"
    fits = ()

    def prior(self) -> Floats:
        return np.eye(2)

    def columns(self, rows: SlateRows) -> list[Column]:
        """The next slate less the last one, then all later slates less all earlier ones.

        Each is centred within the user and category. Otherwise, beside the recent share, it picks
        up lasting interests, and a large log shows a reaction where there is none.
        """
        assert rows.weight is not None
        log, slates = rows.log, rows.slates
        first, end = (log.indptr[log.user + k].astype(np.int32) for k in (0, 1))
        start, stop, ones = slates.start, slates.stop, np.ones(len(log), np.float32)
        both = slates.per_entry((start > first) & (stop < end))
        reach = int(slates.length.max(initial=1))
        near = np.maximum(start - reach, first), np.minimum(stop + reach, end)
        changes = (
            both * (slates.means(stop, ahead, ones) - slates.means(behind, start, ones))
            for behind, ahead in (near, (first, end))
        )
        mean = rows.user_mean(slates.per_entry(rows.weight))
        return [(k, x - mean(x)) for k, x in enumerate(changes)]


@dataclass(frozen=True)
class LatestSlots(Term):
    """A check: how the slope in the log of the slots differs in the last third of the rows."""

    name = "latest days"
    fits = ()

    since: float

    @classmethod
    def of(cls, survey: Survey) -> Self | None:
        time = survey.sample.time
        return None if time is None else cls(float(np.quantile(time, 2 / 3)))

    def columns(self, rows: SlateRows) -> list[Column]:
        assert rows.log.time is not None
        return [(0, rows.log_slots * rows.slates.per_entry(rows.log.time > self.since))]
