"""Curves are straight between knots at shares 0, 0.1, ... 1."""

import numpy as np

from upliftrec._native.arrays import Floats, Int, Ints
from upliftrec._native.jit import step

STEPS = 10
KNOTS = STEPS + 1
GRID = np.linspace(0, 1, KNOTS)


@step
def locate(share: float) -> tuple[int, float]:
    """The knot at or below `share`, and how far on `share` lies toward the next."""
    place = share * STEPS
    knot = min(int(place + 1e-4), STEPS - 1)
    return knot, place - knot


@step
def read(curves: Floats, row: Int, share: float) -> float:
    """A row of `curves` at `share`. Rows past the last are read from the last."""
    knot, part = locate(share)
    at = np.uint64(min(np.int64(row), np.int64(len(curves) - 1)))
    return (1 - part) * curves[at, np.uint64(knot)] + part * curves[at, np.uint64(knot + 1)]


def nearest_knot(share: Floats) -> Ints:
    """Rounded, but never to 0: a category that is present holds some share."""
    return np.clip(share * np.float32(STEPS) + np.float32(0.499), 1, STEPS).astype(np.int32)
