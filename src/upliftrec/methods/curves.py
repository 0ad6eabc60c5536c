"""What the past and the rest of the page do to an item's chance, as curves to show."""

from typing import Literal, NamedTuple, Self

import numpy as np

from upliftrec._native.arrays import Floats

PastEffect = Literal["age", "repeats", "boredom", "neighbours", "facets"]


class PastCurve(NamedTuple):
    """One line of a chart. Each array has an entry for each point."""

    effect: PastEffect
    series: str
    """What tells it from the effect's other lines."""
    unit: str
    """What `x` counts, as an axis would be labelled."""
    x: Floats
    multiplier: Floats
    """As estimated, of an item's odds of a click or of its reward."""
    low: Floats
    high: Floats
    """The 95% interval, which covers noise and not bias."""
    applied: Floats
    """What lists are filled by. It is 1 throughout unless the effect is established."""

    @classmethod
    def from_logs(
        cls, effect: PastEffect, series: str, unit: str, x: Floats, estimate: Floats,
        error: Floats, applied: Floats,
    ) -> Self:  # fmt: skip
        """From log-multipliers and their standard errors."""
        logs = estimate, estimate - 1.96 * error, estimate + 1.96 * error, applied
        return cls(effect, series, unit, x, *(np.exp(np.minimum(values, 30)) for values in logs))

    @property
    def acted_on(self) -> bool:
        return bool((self.applied != 1).any())
