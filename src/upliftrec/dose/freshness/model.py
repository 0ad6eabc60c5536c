"""The fitted freshness of items: what the time adds to the log-odds of each."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from upliftrec._native.arrays import Bools, Floats, Ints
from upliftrec._native.jit import kernel
from upliftrec.dose.preferences.users import fast_exp
from upliftrec.errors import require

KNOTS = 16
_LAST = KNOTS - 1.001  # Short of the last knot by a hair, so that one always lies above.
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
        """Each age in knots."""
        return np.minimum(np.log1p(np.maximum(age, 0) / self.unit) / self.step, _LAST)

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
    """When each item was first shown. One that is infinite has no age, and counts as average."""
    is_new: Bools

    def shift(self, items: Ints, time: Floats | float) -> Floats:
        """An item added since the fit is new, and one that nobody has listed is average."""
        scale = float(self.scale.unit), float(self.scale.step)
        return _aged(*_rows(items, time), *scale, self.curves, self.born, self.is_new)

    def check(self) -> None:
        require(self.curves.shape == (2, KNOTS) and np.abs(self.curves).max() < 100, "ageing")
        require(self.born.ndim == 1 and len(self.born) and (self.born > -np.inf).all(), "ages")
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
        return _drifted(*_rows(items, time), self.items, self.last, self.parts, self.timescales)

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
    grain: float = 1.0
    """A time too short to matter."""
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
        if self.ageing is None:
            return np.zeros(len(items)) if self.drift is None else self.drift.shift(items, time)
        aged = self.ageing.shift(items, time)
        return aged if self.drift is None else aged + self.drift.shift(items, time)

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
        change = -self.at_the_end[np.minimum(items, self.n_items)]
        if self.ageing is not None:
            change += self.ageing.shift(items, time)
        if self.drift is not None:
            change += self.drift.shift(items, time) * (time > self.latest)
        return change.astype(np.float32)

    def rounded(self, time: Floats) -> Floats:
        """Times after the log, to within 7% of how far after, so that many lists share one."""
        return _rounded(time, float(self.latest), float(self.grain))

    def check(self) -> None:
        require(np.isfinite(self.latest) and self.n_items >= 0 and self.grain > 0, "freshness")
        require(self.ageing is None or len(self.ageing.born) == self.n_items, "ages")


def _rows(items: Ints, time: Floats | float) -> tuple[Ints, Floats]:
    """In the types that the kernels are compiled for."""
    times = time if isinstance(time, np.ndarray) else np.full(len(items), time, float)
    return items.astype(np.int32, copy=False), times


@kernel
def _aged(
    items: Ints, time: Floats, unit: float, step: float, curves: Floats, born: Floats,
    is_new: Bools,
) -> Floats:  # fmt: skip
    shift = np.zeros(len(items))
    for row, item in enumerate(items):
        if item >= len(born):
            shift[row] = curves[NEW, 0]
        elif item >= 0 and born[item] < np.inf:
            place = min(np.log1p(max(time[row] - born[item], 0) / unit) / step, _LAST)
            knot, side = int(place), int(is_new[item])
            below, above = curves[side, knot], curves[side, knot + 1]
            shift[row] = below + (place - knot) * (above - below)
    return shift


@kernel
def _drifted(
    items: Ints, time: Floats, known: Ints, last: Floats, parts: Floats, timescales: Floats
) -> Floats:
    shift = np.zeros(len(items))
    for row, item in enumerate(items):
        at = np.searchsorted(known, item)
        if at < len(known) and known[at] == item:
            elapsed = max(time[row] - last[at], 0)
            for k in range(len(timescales)):
                shift[row] += parts[at, k] * fast_exp(-elapsed / timescales[k])
    return shift


@kernel
def _rounded(time: Floats, latest: float, grain: float) -> Floats:
    steps = np.rint(np.log1p(np.maximum(time - latest, 0) / grain) * 8)
    return np.minimum(time, latest) + grain * np.expm1(steps / 8)
