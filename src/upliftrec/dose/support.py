"""Plain counts by category and share: the naive curves, and which shares the log supports."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from upliftrec._native.arrays import Bools, Floats, Ints
from upliftrec._native.jit import kernel
from upliftrec.data.impressions import Impressions
from upliftrec.dose.slates import Slates
from upliftrec.dose.terms.share import GRID, KNOTS, STEPS
from upliftrec.errors import require

_FEWEST_SLATES = 20
# A share is a rarity unless this part of all slates, or of the category's own, go at least as far.
_OF_ALL, _OF_OWN = 0.006, 0.05


class Tally(NamedTuple):
    """Categories by knots. An item in m categories counts 1/m in each."""

    rows: Floats
    outcome: Floats
    slates: Floats
    all_slates: float


def tally(log: Impressions, slates: Slates, viewed: Bools, full: Bools) -> Tally:
    """Only `full` rows, whose window is whole, count toward a share's support."""
    counts, rows = np.zeros((3, slates.n_categories, KNOTS)), slates.categories
    knot = nearest_knot(slates.share)
    columns = viewed, full, log.outcome, slates.length, rows.indptr, rows.values, slates.share, knot
    all_slates = _tally(*columns, counts)
    return Tally(counts[0], counts[1], counts[2], all_slates)


@kernel
def _tally(
    viewed: Bools, full: Bools, outcome: Floats, length: Ints, entry_ptr: Ints, category: Ints,
    share: Floats, knot: Ints, counts: Floats,
) -> float:  # fmt: skip
    all_slates = 0.0
    for row in range(len(viewed)):
        portion = viewed[row] / (entry_ptr[row + 1] - entry_ptr[row])
        all_slates += viewed[row] * full[row] / length[row]
        for entry in range(entry_ptr[row], entry_ptr[row + 1]):
            c, k = np.uint64(category[entry]), np.uint64(knot[entry])
            counts[0, c, k] += portion
            counts[1, c, k] += portion * outcome[row]
            counts[2, c, k] += portion * full[row] / (length[row] * share[entry])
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


@dataclass(frozen=True)
class Support:
    rows: Floats
    outcome: Floats
    """Plain sums, by category and knot. Their ratio is the naive curve."""
    lowest: Ints
    highest: Ints
    """The range of supported knots."""
    binds: bool
    """Whether lists keep to that range where curves are flat, and `recommend` keeps to it."""
    most_shift: float | None = None
    """By default, the largest part of a list that a category may gain or lose."""

    @classmethod
    def of(cls, counts: Tally, binds: bool) -> Self:
        lowest, highest = supported_range(counts)
        return cls(counts.rows, counts.outcome, lowest, highest, binds and bool(highest.max() > 0))

    @property
    def usual_share(self) -> Floats:
        """Each category's share of all rows."""
        return self.rows.sum(1) / max(self.rows.sum(), 1e-9)

    @property
    def supported(self) -> Bools:
        knots = np.arange(KNOTS)
        return (knots >= self.lowest[:, None]) & (knots <= self.highest[:, None])

    @property
    def mix(self) -> Floats:
        """How each category's rows spread over the knots. With no rows, all sit at the first."""
        rows = self.rows + 1e-9 * (GRID[1] == GRID)
        return rows / rows.sum(1, keepdims=True)

    @property
    def usual_rate(self) -> Floats:
        """The naive curves, drawn toward each category's mean where rows are few."""
        overall = self.outcome.sum() / max(self.rows.sum(), 1)
        mean = (self.outcome.sum(1) + 20 * overall) / (self.rows.sum(1) + 20)
        return (self.outcome + 50 * mean[:, None]) / (self.rows + 50)

    def check(self) -> None:
        shape = (len(self.lowest), KNOTS)
        for table in (self.rows, self.outcome):
            require(table.shape == shape and 0 <= table.min() <= table.max() < np.inf, "counts")
        require(self.lowest.shape == self.highest.shape == shape[:1], "supported shares")
        require(self.lowest.dtype.kind == self.highest.dtype.kind == "i", "supported shares")
        require(self.most_shift is None or 0 < self.most_shift <= 1, "the largest shift")


def nearest_knot(share: Floats) -> Ints:
    """Rounded, but never to 0: a category that is present holds some share."""
    return np.clip(share * np.float32(STEPS) + np.float32(0.499), 1, STEPS).astype(np.int32)
