"""Repeats and boredom as curves to show."""

import numpy as np

from upliftrec._native.arrays import Floats
from upliftrec.dose.clicks import ClickModel
from upliftrec.dose.layout import Weights
from upliftrec.dose.memory import REPEATS
from upliftrec.dose.terms.past import COUNTS, RecentClicks, RecentShare
from upliftrec.methods.curves import PastCurve

_SHARES, _CLICKS = np.linspace(0, 0.6, 13), np.arange(6.0)


def curves(model: ClickModel) -> list[PastCurve]:
    """Each count of repeats, and boredom for the average category."""
    memory = model.memory
    if memory is None:
        return []

    def curve(name: str, x: Floats, columns: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """`columns` is points by the term's coefficients."""
        applied: Weights = memory.weights
        acted = np.minimum(columns @ applied[name], 0) if name in applied else 0 * x
        error = np.linalg.norm(columns @ memory.root[name], axis=1)
        return x, columns @ memory.estimates[name], error, acted

    counts, usual = COUNTS[:11].astype(float), np.append(model.support.usual_share, 0)
    usual *= memory.clock.fill
    found = [
        PastCurve.from_logs(
            "repeats", name, "times before", *curve(name, counts, np.eye(11, len(COUNTS)))
        )
        for name in REPEATS
        if name in memory.estimates
    ]
    for name, unit, x, columns in (
        (RecentShare.name, "share of the latest lists", _SHARES, np.outer(_SHARES, usual)),
        (RecentClicks.name, "recent clicks in the category", _CLICKS, np.log1p(_CLICKS)[:, None]),
    ):
        if name in memory.estimates:
            found.append(PastCurve.from_logs("boredom", name, unit, *curve(name, x, columns)))
    return found
