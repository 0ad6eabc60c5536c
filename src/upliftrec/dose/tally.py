"""Plain counts by category and share: the naive curves, and which shares the log supports."""

from typing import NamedTuple

import numpy as np

from upliftrec._native.arrays import Bools, Floats, Ints
from upliftrec._native.jit import kernel
from upliftrec.data.impressions import Impressions
from upliftrec.dose.slates import Slates
from upliftrec.ranking.knots import GRID, KNOTS, STEPS, nearest_knot

_FEWEST_SLATES = 20
# A share is a rarity unless this part of all slates, or of the category's own, go at least as far.
_OF_ALL, _OF_OWN = 0.006, 0.05


class Tally(NamedTuple):
    """Categories by knots. An item in m categories counts 1/m in each."""

    rows: Floats
    outcome: Floats
    slates: Floats
    all_slates: float


def tally(log: Impressions, slates: Slates, usable: Bools) -> Tally:
    counts, rows = np.zeros((3, slates.n_categories, KNOTS)), slates.categories
    knot = nearest_knot(slates.share)
    columns = usable, log.outcome, slates.length, rows.indptr, rows.values, slates.share, knot
    all_slates = _tally(*columns, counts)
    return Tally(counts[0], counts[1], counts[2], all_slates)


@kernel
def _tally(
    usable: Bools, outcome: Floats, length: Ints, entry_ptr: Ints, category: Ints, share: Floats,
    knot: Ints, counts: Floats,
) -> float:  # fmt: skip
    all_slates = 0.0
    for row in range(len(usable)):
        portion = usable[row] / (entry_ptr[row + 1] - entry_ptr[row])
        all_slates += usable[row] / length[row]
        for entry in range(entry_ptr[row], entry_ptr[row + 1]):
            c, k = np.uint64(category[entry]), np.uint64(knot[entry])
            counts[0, c, k] += portion
            counts[1, c, k] += portion * outcome[row]
            counts[2, c, k] += portion / (length[row] * share[entry])
    return all_slates


def supported_range(counts: Tally) -> tuple[Ints, Ints]:
    """Each category's lowest and highest supported knot. With none, the lowest is the higher."""
    own = counts.slates.sum(1, keepdims=True)
    enough = np.maximum(_FEWEST_SLATES, np.minimum(_OF_ALL * counts.all_slates, _OF_OWN * own))
    at_most = counts.slates.cumsum(1) >= enough
    at_least = counts.slates[:, ::-1].cumsum(1) >= enough
    highest = at_least.sum(1) - 1
    # A tail that thins out smoothly is the same ranker at work, whereas an island may be another
    # surface. Slates of one category alone are the usual island, so they never count as tail.
    for knot in range(2, STEPS):
        thick = counts.slates[:, knot] >= np.maximum(_FEWEST_SLATES, counts.slates[:, knot - 1] / 6)
        highest += thick & (highest == knot - 1)
    return np.maximum(KNOTS - at_most.sum(1), 1), highest


def usual_mix(rows: Floats) -> Floats:
    """How each category's rows spread over the knots. With no rows, all sit at the first."""
    rows = rows + 1e-9 * (GRID[1] == GRID)
    return rows / rows.sum(1, keepdims=True)
