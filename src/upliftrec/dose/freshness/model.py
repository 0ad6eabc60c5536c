"""The fitted freshness of items: what the time adds to the log-odds of each."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from upliftrec._native.arrays import Bools, Floats, Ints
from upliftrec.errors import require

KNOTS = 16
_MINUTES = 600
OLD, NEW = range(2)
"""Items that were there when the log began, whose age counts from then, and the later ones."""


@dataclass(frozen=True)
class AgeScale:
    """Knots at even steps of log(1 + age / unit). A curve is level beyond the last."""

    unit: float
    step: float

    @property
    def ages(self) -> Floats:
        return self.unit * np.expm1(self.step * np.arange(KNOTS))

    def locate(self, age: Floats) -> Floats:
        """Each age in knots, short of the last by a hair so that one always lies above it."""
        return np.minimum(np.log1p(np.maximum(age, 0) / self.unit) / self.step, KNOTS - 1.001)

    def check(self) -> None:
        require(0 < self.unit < np.inf and 0 < self.step < 10, "the scale of ages")


@dataclass(frozen=True)
class AgeCurve:
    """Log-multipliers of new items at each knot, against their average showing."""

    scale: AgeScale
    estimate: Floats
    error: Floats
    supported: Bools
    part: float
    """How much of it is acted on."""

    def check(self) -> None:
        for values in (self.estimate, self.error, self.supported):
            require(values.shape == (KNOTS,) and np.abs(values).max() < 100, "the age curve")
        require(self.supported.dtype == bool and self.supported.any(), "the age curve")
        require(0 <= self.part <= 1, "the age curve")


@dataclass(frozen=True)
class Ageing:
    scale: AgeScale
    curves: Floats
    """`OLD` and `NEW` by knots."""
    born: Floats
    """When each item was first shown."""
    is_new: Bools

    def shift(self, items: Ints, time: Floats | float) -> Floats:
        """An item added since the fit is new, and one that nobody has listed is average."""
        fitted = items.clip(0, len(self.born) - 1)
        place = self.scale.locate(time - self.born[fitted]) + KNOTS * self.is_new[fitted]
        place[items > fitted] = KNOTS * NEW
        return np.interp(place, np.arange(2 * KNOTS), self.curves.ravel()) * (items >= 0)

    def check(self) -> None:
        require(self.curves.shape == (2, KNOTS) and np.abs(self.curves).max() < 100, "ageing")
        require(self.born.ndim == 1 and len(self.born) and np.isfinite(self.born).all(), "ages")
        require(self.is_new.shape == self.born.shape and self.is_new.dtype == bool, "ages")


@dataclass(frozen=True)
class Drift:
    """How far the appeal of some items stood from its average when they were last shown."""

    items: Ints
    """Ascending."""
    last: Floats
    parts: Floats
    """Items by `timescales` (float32)."""
    timescales: Floats
    """The seconds in which each part falls to 1 / e of itself."""
    timescale: float | None
    """The typical one, or None if only these items drift."""

    def shift(self, items: Ints, time: Floats | float) -> Floats:
        row = np.minimum(np.searchsorted(self.items, items), len(self.items) - 1)
        elapsed = np.maximum(time - self.last[row], 0)[:, None]
        left = (self.parts[row] * np.exp(-elapsed / self.timescales)).sum(1)
        return left * (self.items[row] == items)

    def check(self) -> None:
        require(self.items.ndim == 1 and len(self.items) and self.items.dtype.kind == "i", "drift")
        require(self.last.shape == self.items.shape and np.isfinite(self.last).all(), "drift")
        require(self.parts.shape == (len(self.items), *self.timescales.shape), "drift")
        require(np.abs(self.parts).max() < 100 and self.parts.ndim == 2, "drift")
        require(self.timescales.min() > 0 and (self.timescale or 1) > 0, "the pace of drift")


@dataclass(frozen=True)
class Freshness:
    """The default is that of a log which cannot show any."""

    latest: float = 0.0
    """The log's last time."""
    n_items: int = 0
    curve: AgeCurve | None = None
    """As estimated, whether or not it is established."""
    ageing: Ageing | None = None
    drift: Drift | None = None
    """Each of these two is None unless it is established."""

    @cached_property
    def acts(self) -> bool:
        return self.ageing is not None or self.drift is not None

    def shift(self, items: Ints, time: Floats | float) -> Floats:
        """What it adds to the log-odds of each of `items`, at one time or each at its own."""
        parts = (x.shift(items, time) for x in (self.ageing, self.drift) if x is not None)
        return sum(parts, np.zeros(len(items)))

    @cached_property
    def at_the_end(self) -> Floats:
        """`shift` at `latest`, which the items' qualities include, and 0 for any other item."""
        return np.append(self.shift(np.arange(self.n_items), self.latest), 0)

    def change(self, items: Ints, time: Floats | float) -> Floats:
        """What it adds to the items' qualities."""
        return self.shift(items, time) - self.at_the_end[np.minimum(items, self.n_items)]

    def as_logged(self, items: Ints, time: Floats | None) -> Floats:
        """`change` for rows of a log (float32), or no entries. Earlier drift is not kept."""
        if not self.acts:
            return np.zeros(0, np.float32)
        time = np.full(len(items), self.latest) if time is None else time
        change = self.change(items, time)
        if self.drift is not None:
            change -= self.drift.shift(items, time) * (time <= self.latest)
        return change.astype(np.float32)

    def rounded(self, time: Floats) -> Floats:
        """Times after the log, to within 7% of how far after, so that many lists share one."""
        steps = np.rint(np.log1p(np.maximum(time - self.latest, 0) / _MINUTES) * 8)
        return np.minimum(time, self.latest) + _MINUTES * np.expm1(steps / 8)

    def check(self) -> None:
        require(np.isfinite(self.latest) and self.n_items >= 0, "freshness")
        require(self.ageing is None or len(self.ageing.born) == self.n_items, "ages")
