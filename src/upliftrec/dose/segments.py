"""How each segment of users departs from the curves that are acted on.

A segment may feel a category's curve more or less strongly, and reach each part of it at a smaller
or a larger share. Both are measured within users, and no curve that is flat for all is changed.
"""

from itertools import product

import numpy as np

from upliftrec._native.arrays import Floats, Ints
from upliftrec.dose.clicks import ClickModel
from upliftrec.dose.evidence import support_for
from upliftrec.dose.rows import SlateRows
from upliftrec.dose.terms.share import GRID, KNOTS, Share

_SPREADS = 0.05 * 1.5 ** np.arange(6)


def departures(model: ClickModel) -> Floats:
    """2 by the shape of the curves: what a stronger curve adds, and what a faster one does."""
    curves = model.curves
    faster = np.zeros_like(curves.acted_on)
    faster[:, :KNOTS] = GRID * np.gradient(curves.acted_on[:, :KNOTS], GRID, axis=1)
    return np.array([curves.acted_on, faster])


def measure(
    model: ClickModel, rows: SlateRows, expected: Floats, segment: Ints, n_segments: int
) -> Floats:
    """Segments by categories by 2 by 3: the information on both departures, then their score."""
    slates, n = rows.slates, rows.n_categories
    expected = expected * rows.viewed / model.unit
    weight = slates.per_entry(expected)
    mean = rows.user_mean(weight)
    parts = [model.spec.log_weight(rows, {Share.name: x.ravel()}) for x in departures(model)]
    parts.append(rows.log.outcome / (expected + 1e-20))
    parts = [slates.per_entry(x) for x in parts]
    parts = [x - mean(x) for x in parts]
    cell = slates.per_entry(segment[rows.log.user]) * n + rows.category
    weight = weight * slates.portion
    sums = [np.bincount(cell, weight * a * b, n_segments * n) for a in parts[:2] for b in parts]
    return np.array(sums, float).T.reshape(n_segments, n, 2, 3)


def by_segment(model: ClickModel, sums: Floats, significance: float) -> Floats | None:
    """Each segment's curves by empirical Bayes, or None unless segments are shown to differ."""
    information, score = sums[..., :2], sums[..., 2:]
    # What all segments have in common was settled by the fits that the curves came from.
    common = np.linalg.solve(information.sum(0) + 1e-6 * np.eye(2), score.sum(0))
    score = score - information @ common

    def posterior(spreads: tuple[float, ...]) -> tuple[float, Floats]:
        """Twice the log of the marginal likelihood over that of no departure, and the means."""
        system = np.eye(2) + information * np.outer(spreads, spreads)
        mean = np.c_[[*spreads]] * np.linalg.solve(system, np.c_[[*spreads]] * score)
        return float(np.vdot(mean, score) - np.linalg.slogdet(system)[1].sum()), mean[..., 0]

    ratio, mean = max(map(posterior, product([0, *_SPREADS], repeat=2)), key=lambda x: x[0])
    if not (support := support_for(np.sqrt(max(ratio, 0)), significance / 2)):
        return None
    change = np.einsum("sck,kcw->scw", support * mean.clip(-1, 1), departures(model)[:, :-1])
    # Users' levels were fitted at the shares in the log, so the curves must agree there.
    usual = model.support.mix @ model.curves.knots
    change[..., :KNOTS] -= np.einsum("scw,cw->sc", change, usual)[..., None]
    return model.curves.acted_on + np.pad(change, ((0, 0), (0, 1), (0, 0)))
