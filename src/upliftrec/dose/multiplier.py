"""What the place, the share and the user's past did to each logged row.

The preference model divides this out of every row of the log, and of every request's recent rows.
So the terms that are acted on are laid out as tables here, which one kernel reads.
"""

from typing import NamedTuple

import numpy as np

from upliftrec._native.arrays import Bools, Floats, Int, Ints
from upliftrec._native.jit import kernel, step
from upliftrec.data.impressions import Impressions
from upliftrec.dose.layout import Weights
from upliftrec.dose.memory import Recalled
from upliftrec.dose.recency import CLICKS, SHARE
from upliftrec.dose.showings import ALL_VIEWED, CLICKED, PASSED
from upliftrec.dose.slates import Slates
from upliftrec.dose.terms.base import Specification
from upliftrec.dose.terms.place import Context, Position
from upliftrec.dose.terms.share import KNOTS, STEPS

NO_CODES, NO_CONTEXTS = np.zeros(0, np.int32), np.zeros((0, 0), np.int32)
NO_TABLE: Floats = np.zeros(0)


class Tables(NamedTuple):
    """Log-multipliers. A table that is empty counts for nothing."""

    position: Floats
    """By position. Deeper ones share the last."""
    context: Floats
    """By code, and last for unknown ones."""
    best: float
    typical: float
    """As in `Place`, the second for rows that lack their position or their context."""
    curves: Floats
    """Segments by categories by the coefficients of a curve."""
    out_of: int
    """As in `Share`."""
    crowding: Floats
    """By the slots of the largest category, up to the usual length of a slate."""
    repeats: Floats
    """2 by counts."""
    boredom: Floats
    """2 by categories, and last new ones."""

    def multiply(
        self, log: Impressions, slates: Slates, segment: Ints, past: Recalled
    ) -> tuple[Floats, Floats]:
        """Each row's multiplier, and 1 if it can teach the user's interests, else 0 (float32).

        It cannot if it was not viewed, has a category that the fit lacks, or only repeats a click.
        """
        return _multiply(
            log.indptr, slates.start, slates.stop, slates.categories.indptr,
            slates.categories.values, slates.share, slates.window,
            log.slate is not None or log.time is not None,
            NO_CODES if log.position is None else log.position,
            NO_CONTEXTS if log.context is None else log.context,
            ALL_VIEWED if log.viewed is None else log.viewed,
            segment, past.recency, past.counts, *self,
        )  # fmt: skip


@kernel
def _multiply(
    indptr: Ints, start: Ints, stop: Ints, entry_ptr: Ints, category: Ints, share: Floats,
    window: int, has_slates: bool, position: Ints, context: Ints, viewed: Bools, segment: Ints,
    recency: Floats, counts: Ints, by_position: Floats, by_context: Floats, best: float,
    typical: float, curves: Floats, out_of: int, crowding: Floats, repeats: Floats,
    boredom: Floats,
) -> tuple[Floats, Floats]:  # fmt: skip
    multiplier, teaches = np.empty(len(start), np.float32), np.empty(len(start), np.float32)
    lacking = (len(by_position) and not len(position)) or (len(by_context) and not len(context))
    has_place = len(by_position) + len(by_context) > 0 and not lacking
    n, crowded = boredom.shape[1] - 1, 0.0
    for user in range(len(indptr) - 1):
        own = min(segment[user], len(curves) - 1)
        for row in range(indptr[user], indptr[user + 1]):
            effect, size = typical, max(stop[row] - start[row], window)
            if has_place:
                effect = -best
                if len(by_position):
                    effect += by_position[min(position[row], len(by_position) - 1)]
                for k in range(context.shape[1] if len(by_context) else 0):
                    effect += by_context[context[row, k]]
                effect = min(effect, 0.0)
            if len(crowding) and has_slates and start[row] == row:
                most = 1.0
                for entry in range(entry_ptr[row], entry_ptr[stop[row]]):
                    most = max(most, share[entry] * size)
                crowded = crowding[int(most * min(1, (len(crowding) - 1) / size) + 0.499)]

            usable, part = not len(viewed) or viewed[row], 1 / (entry_ptr[row + 1] - entry_ptr[row])
            for entry in range(entry_ptr[row], entry_ptr[row + 1]):
                c = min(category[entry], n)
                usable &= c < n
                if len(curves) and has_slates:
                    effect += part * share_effect(curves, own, c, share[entry], size, out_of)
                for k in (SHARE, CLICKS):
                    if recency.shape[1]:
                        effect += part * boredom[k, c] * recency[k, entry]
            if len(counts):
                again = repeats[CLICKED, counts[row, CLICKED]]
                effect += repeats[PASSED, counts[row, PASSED]] + again
                usable &= again <= 0
            multiplier[row], teaches[row] = np.exp(np.float32(effect + crowded)), usable
    return multiplier, teaches


@step
def share_effect(
    curves: Floats, segment: Int, c: Int, share: float, size: int, out_of: int
) -> float:
    """A category's curve at a share of a slate of this size."""
    at = STEPS * (min(share * size / out_of, 1) if out_of else share)
    knot = min(int(at + 1e-4), STEPS - 1)
    low, high = curves[segment, c, knot], curves[segment, c, knot + 1]
    slope = curves[segment, c, KNOTS] * np.log(np.float32(max(share * size, 1)))
    return low + (at - knot) * (high - low) + slope


def place_tables(spec: Specification, weights: Weights) -> tuple[Floats, Floats]:
    """`Tables.position` and `Tables.context`."""
    position = context = NO_TABLE
    for term in (x for x in spec.terms if x.name in weights):
        if isinstance(term, Position):
            position = weights[term.name][term.levels(np.arange(term.edges[-1] + 1))]
        elif isinstance(term, Context):
            context = weights[term.name][term.level]
    return position.astype(float), context.astype(float)
