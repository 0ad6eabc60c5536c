"""How an item's appeal depends on the day: its age, and its drift."""

import numpy as np

from upliftrec._native.arrays import Floats, Ints
from upliftrec.simulation.draws import Draw
from upliftrec.simulation.settings import WorldSettings


def freshness(settings: WorldSettings, released: Ints, day: int) -> Floats:
    """The log-odds that the day adds to each item (float32)."""
    s, added = settings, np.zeros(len(released), np.float32)
    if s.novelty:
        # Without lifetimes, the items of day 0 are the back catalogue.
        is_new = (released > 0) | (s.lifetime_hours > 0)
        hours = np.maximum(day - released, 0) * s.day_hours
        added += s.novelty * 0.5 ** (hours / s.novelty_hours) * is_new
    if s.item_drift:
        # Each item turns from one random level to the next, on a schedule of its own.
        items = np.arange(len(released))
        turns = day * s.day_hours / s.item_drift_hours + Draw.PHASE.uniform(s.seed, 0, items)[:, 0]
        whole, angle = np.floor(turns).astype(np.int64), turns % 1 * np.pi / 2
        last, coming = (
            Draw.DRIFT.normal(s.seed, 0, (whole + k) * len(items) + items)[:, 0] for k in (0, 1)
        )
        added += s.item_drift * (last * np.cos(angle) + coming * np.sin(angle))
    return added
