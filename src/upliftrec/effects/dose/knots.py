"""Curves are straight between knots at shares 0, 0.1, ... 1."""

import numpy as np

from upliftrec.core.arrays import Floats, Ints
from upliftrec.core.jit import kernel, step

STEPS = 10
KNOTS = STEPS + 1
GRID = np.linspace(0, 1, KNOTS)


@step
def locate(share: float) -> tuple[int, float]:
    """The knot at or below `share`, and how far on `share` lies toward the next."""
    place = share * STEPS
    knot = min(int(place + 1e-4), STEPS - 1)
    return knot, place - knot


@kernel
def curve_at(curves: Floats, which: Ints, share: Floats) -> Floats:
    """Row `which[k]` of `curves`, read at `share[k]`."""
    values = np.empty(len(share), np.float32)
    for k in range(len(share)):
        knot, part = locate(share[k])
        values[k] = (1 - part) * curves[which[k], knot] + part * curves[which[k], knot + 1]
    return values


def nearest_knot(share: Floats) -> Ints:
    """Rounded, but never to 0: a category that is present holds some share."""
    return np.clip(share * STEPS + 0.499, 1, STEPS).astype(np.int32)
