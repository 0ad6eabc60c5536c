"""Add scored rows to users' histories, against the clicks that the baseline terms expect of them.

Every request's recent rows come this way, so the terms are laid out as tables for one kernel.
"""

from typing import NamedTuple, Self

import numpy as np

from upliftrec._native.arrays import Bools, Floats, Ints
from upliftrec._native.jit import kernel, step
from upliftrec.data.catalog import Membership
from upliftrec.data.impressions import Impressions
from upliftrec.dose.history import add_rows
from upliftrec.dose.layout import Weights
from upliftrec.dose.multiplier import NO_CODES, NO_CONTEXTS, NO_TABLE, place_tables, share_effect
from upliftrec.dose.showings import ALL_VIEWED
from upliftrec.dose.slates import SlateDefinition, find_shares, slate_starts
from upliftrec.dose.terms.base import Specification
from upliftrec.dose.terms.interests import Category
from upliftrec.dose.terms.place import LastViewed
from upliftrec.dose.terms.score import Score, place_on
from upliftrec.dose.terms.share import KNOTS, WIDTH, Share


class Baseline(NamedTuple):
    """Log-weights. An empty table counts for nothing."""

    position: Floats
    context: Floats
    curves: Floats
    """One segment by categories, and last new ones, by `WIDTH`. They hold the levels too."""
    out_of: int
    last_viewed: tuple[float, float, int]
    """Where a user stopped early, and at the end of a full slate, and that slate's length."""
    line: Floats
    knots: Floats
    is_chance: bool
    precision: Floats
    """Of a user's interests."""
    unit: float
    conditional: bool

    @classmethod
    def of(
        cls, spec: Specification, weights: Weights, covariance: Floats, unit: float,
        slates: SlateDefinition,
    ) -> Self:  # fmt: skip
        share, score = spec[Share.name], spec[Score.name]
        assert isinstance(share, Share) and isinstance(score, Score)
        curves = np.zeros((len(covariance) + 1, WIDTH))
        if Share.name in weights:
            curves += weights[Share.name].reshape(curves.shape)
            curves[:, :KNOTS] += weights[Category.name][:, None]
        last = next((x for x in spec.terms if isinstance(x, LastViewed)), None)
        early, full = weights[last.name].tolist() if last else (0.0, 0.0)
        return cls(
            *place_tables(spec, weights), curves[None], share.out_of,
            (early, full, last.longest if last else 0), weights[Score.name].astype(float),
            score.knots, score.is_chance, np.linalg.inv(covariance), float(unit), slates.is_whole,
        )  # fmt: skip

    def advance(
        self, log: Impressions, groups: Membership, slates: SlateDefinition, histories: Floats,
        item: Ints | None = None, is_recent: bool = False,
    ) -> None:  # fmt: skip
        """In place. Rows without a score say nothing of what the score misses.

        `item` holds the rows' codes in `groups`, where those are not the log's. Recent rows leave
        the usual shares alone: they were probably our own lists, and would only echo what we know.
        """
        assert log.score is not None
        sets, position = groups.sets, log.position
        tables = self._replace(position=NO_TABLE) if position is None else self
        first, window = slate_starts(log, slates)
        _advance(
            log.indptr, first, window, log.item if item is None else item,
            groups.set_of, sets.indptr, sets.values, groups.n_categories, log.outcome, log.score,
            NO_CODES if position is None else position,
            NO_CONTEXTS if log.context is None else log.context,
            ALL_VIEWED if log.viewed is None else log.viewed, histories, is_recent, *tables,
        )  # fmt: skip


@kernel
def _advance(
    indptr: Ints, first: Bools, window: int, item: Ints, set_of: Ints, set_ptr: Ints, members: Ints,
    n_groups: int, outcome: Floats, score: Floats, position: Ints, context: Ints, viewed: Bools,
    histories: Floats, is_recent: bool, by_position: Floats, by_context: Floats, curves: Floats,
    out_of: int, last_viewed: tuple[float, float, int], line: Floats, knots: Floats,
    is_chance: bool, precision: Floats, unit: float, conditional: bool,
) -> None:  # fmt: skip
    start, stop, entry_ptr, category, share = find_shares(
        first, window, item, set_of, set_ptr, members, n_groups
    )
    clicks, expected = np.zeros(len(item), np.float32), np.zeros(len(item), np.float32)
    portion, top = np.empty(len(category), np.float32), 0
    for row in range(len(item)):
        size, part = max(stop[row] - start[row], window), 1 / (entry_ptr[row + 1] - entry_ptr[row])
        effect = by_position[min(position[row], len(by_position) - 1)] if len(by_position) else 0.0
        for k in range(context.shape[1] if len(by_context) else 0):
            effect += by_context[context[row, k]]
        for entry in range(entry_ptr[row], entry_ptr[row + 1]):
            c, portion[entry] = min(category[entry], curves.shape[1] - 1), part
            effect += part * share_effect(curves, 0, c, share[entry], size, out_of)
        if not np.isnan(score[row]) and (not len(viewed) or viewed[row]):
            below, onward = place_on(knots, is_chance, np.float64(score[row]))
            effect += line[below] * (1 - onward) + line[below + 1] * onward
            clicks[row], expected[row] = outcome[row] / unit, np.exp(min(max(effect, -30), 30))
        if stop[row] == row + 1:
            _end_slate(top, row + 1, viewed, last_viewed, conditional, clicks, expected)
            top = row + 1
    whole, no_past = np.arange(len(indptr)), np.zeros((0, 2), np.float32)
    add_rows(
        whole, indptr, entry_ptr, category, portion, clicks, expected, precision, histories,
        no_past, is_recent,
    )  # fmt: skip


@step
def _end_slate(
    top: int, end: int, viewed: Bools, last_viewed: tuple[float, float, int], conditional: bool,
    clicks: Floats, expected: Floats,
) -> None:  # fmt: skip
    """Allow for where the user stopped, and share out a whole slate's clicks by weight."""
    depth, last, observed, total = 0, top, 0.0, 1e-30
    for row in range(top, end):
        if not len(viewed) or viewed[row]:
            depth, last = depth + 1, row
    expected[last] *= np.exp(last_viewed[1] if depth >= last_viewed[2] else last_viewed[0])
    for row in range(top, end):
        observed, total = observed + clicks[row], total + expected[row]
    for row in range(top, end if conditional else top):
        expected[row] *= observed / total
