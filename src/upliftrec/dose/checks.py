"""Signs that a log is fooling the within-user comparison, and the rival fits that guard it."""

from dataclasses import dataclass

import numpy as np

from upliftrec._native.arrays import Floats, Ints
from upliftrec.data.impressions import Impressions
from upliftrec.data.ragged import offsets, owners
from upliftrec.dose.poisson import Design
from upliftrec.dose.slates import Slates


@dataclass(frozen=True)
class Check:
    """One check's outcome."""

    statistic: float
    """In standard errors."""
    fired: bool
    remedy: str = ""
    """What was done about it, as a sentence."""


def slate_length(log: Impressions, slates: Slates) -> list[Floats]:
    """If only viewed rows are logged and clicks change how far users go, length predicts clicks."""
    return [np.log(slates.length / slates.length.mean())]


def depth(log: Impressions, slates: Slates) -> Ints:
    """How many rows of each row's slate were viewed."""
    assert log.viewed is not None
    viewed = offsets(log.viewed.view(np.int8))
    return viewed[slates.stop] - viewed[slates.start]


def viewed_depth(log: Impressions, slates: Slates) -> list[Floats]:
    """The same check as `slate_length`, for a log that also holds the rows never reached."""
    return [np.log(np.maximum(depth(log, slates), 1) / slates.length)]


def next_share(log: Impressions, slates: Slates) -> list[Floats]:
    """A share that has not happened yet can only predict clicks through reaction or drift."""
    end = log.indptr[log.user + 1]
    # A window's successor is the one that starts where it stops; a slate's is the next slate.
    stop = np.minimum(slates.stop + np.maximum(slates.length, 1), end)
    follows = np.minimum(slates.stop, len(log) - 1)
    stop = np.where(slates.start[follows] == slates.stop, slates.stop[follows], stop)
    stop = np.maximum.accumulate(np.minimum(stop, end)).astype(np.int32)
    share = slates.per_row(slates.means(slates.stop, stop, np.ones(len(log), np.float32)))
    return [share, (stop == slates.stop).astype(float)]


def past_clicks(log: Impressions, slates: Slates) -> list[Floats]:
    """What a reacting policy may have seen: the category's clicks just before, and ever."""
    first = log.indptr[log.user].astype(np.int32)
    clicked = (log.outcome > 0).astype(np.float32)

    def since(start: Ints, weight: Floats) -> Floats:
        start = np.maximum(start, first)
        return slates.per_row(slates.means(start, slates.start, weight)) * (slates.start - start)

    one_back = slates.start[np.maximum(slates.start - 1, 0)]
    two_back = slates.start[np.maximum(one_back - 1, 0)]
    last, ever = since(one_back, clicked), since(first, clicked)
    rate = (ever + 1) / (since(first, np.ones_like(clicked)) * clicked.mean() + 1)
    return [np.minimum(last, 1), np.log1p(last), np.log1p(since(two_back, clicked)), np.log(rate)]


def pair_of_slates(log: Impressions, slates: Slates) -> Ints:
    """Number each user's slates in twos. Levels that last two slates have no time to drift."""
    elapsed = np.cumsum(1 / slates.length) - 1 / slates.length
    return ((elapsed - elapsed[log.indptr[log.user]] + 1e-6) // 2).astype(np.int64)


def quality_slope(design: Design, quality: Floats) -> float:
    """How log-quality moves with the share within cells. Filling best first makes it fall."""
    share, cell = design.slates.per_row(design.slates.share)[design.rows], owners(design.cell_ptr)
    share = share - (np.bincount(cell, share) / np.diff(design.cell_ptr))[cell]
    return float(share @ np.log(quality)[design.log.item[design.rows]] / (share @ share + 1e-9))
