"""Look for taste in the residuals, cheaply, before spending full passes on it.

Subspace iteration finds the directions along which users' residuals agree. Held-out rows then say
how many of them are real. Where none is, as in most thin logs, taste is left out altogether.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from upliftrec._native.arrays import Bools, Floats, Ints
from upliftrec._native.jit import kernel
from upliftrec._native.simd import WIDTH, load, store
from upliftrec.dose.preferences.users import Rows
from upliftrec.progress import track

_FEWEST_ROUNDS, _MOST_ROUNDS, _STALLED = 8, 30, 1.03
_TYPICAL = 0.03  # A loading's variance, which sets how much active users and items are damped.
_COST_PER_LANE, _COST_OF_ANY = 1.5, 5.0  # In squared standard errors.


class ResidualProducts(NamedTuple):
    """What a block of users makes of some loadings."""

    loadings: Floats
    """Items by `WIDTH`: the residuals times the tastes that the loadings imply."""
    own: Floats
    """Per item: the part of that due to each row's product with itself, and the curvature."""
    held_out: Floats
    """Per lane: the gradient and curvature for its scale, on held-out rows."""


def residual_products(rows: Rows, residuals: Floats, loadings: Floats) -> ResidualProducts:
    sums = ResidualProducts(
        *(np.zeros(shape, np.float32) for shape in (loadings.shape, (len(loadings), 2), (2, WIDTH)))
    )
    _residual_products(rows.indptr, rows.item, rows.held_out, residuals, loadings, *sums)
    return sums


def find_loadings(
    multiply: Callable[[Floats], ResidualProducts], n_items: int, seed: int
) -> Floats:
    """Items by at most `WIDTH - 1` starting loadings. `multiply` sums over all users."""
    now = np.random.default_rng(seed).standard_normal((n_items, WIDTH), np.float32)
    before = np.zeros_like(now)
    damping: Floats = np.ones((n_items, 1), np.float32)
    best = _COST_OF_ANY
    for done in track(range(_MOST_ROUNDS), "Looking for taste", _MOST_ROUNDS):
        loadings = now * damping
        products = multiply(loadings)
        gradient, curvature = products.held_out[:, : WIDTH - 1].astype(float)
        merit = np.cumsum(gradient * np.abs(gradient) / (curvature + 1e-30) - _COST_PER_LANE)
        # A round costs a tenth of a full pass, so they go on for as long as they gain.
        if done + 1 >= _FEWEST_ROUNDS and merit.max() < _STALLED * best:
            break
        best = max(best, merit.max())
        damping = 1 / np.sqrt(1 + _TYPICAL * products.own[:, 1:])
        image = (products.loadings - products.own[:, :1] * loadings) * damping
        # Momentum tuned to the weakest direction, which is noise, lifts the others out faster.
        sizes, turn = np.linalg.eigh((now.T @ image + image.T @ now) / 2)
        edge = max(sizes[0], 0) if done else 0
        ahead = (image - edge**2 / 4 * before) @ turn[:, ::-1]
        gram = (ahead.T @ ahead).astype(float)
        root = np.linalg.cholesky(gram + (1e-6 * np.trace(gram) + 1e-30) * np.eye(WIDTH))
        whiten = np.linalg.inv(root).T.astype(np.float32)
        before, now = now @ (turn[:, ::-1] @ whiten), ahead @ whiten

    rank = int(merit.argmax()) + 1 if merit.max() > _COST_OF_ANY else 0
    scale = gradient[:rank].sum() / (curvature[:rank].sum() + 1e-30)
    return loadings[:, :rank] * np.float32(np.sqrt(max(scale, 0)))


@kernel
def _residual_products(
    indptr: Ints, item: Ints, held_out: Bools, residuals: Floats, loadings: Floats, sums: Floats,
    own: Floats, checked: Floats,
) -> None:  # fmt: skip
    for user in range(len(indptr) - 1):
        first, last = np.uint64(indptr[user]), np.uint64(indptr[user + 1])
        taste = gradient = curvature = load(checked, 0) * 0.0
        known = np.float32(0)
        for row in range(first, last):
            kept = np.float32(not held_out[row])
            taste = taste + (kept * residuals[row, 0]) * load(loadings, item[row])
            known += kept * residuals[row, 1]
        damping = np.float32(1 / (1 + _TYPICAL * known))
        taste = taste * damping
        for row in range(first, last):
            at, held = np.uint32(item[row]), np.float32(held_out[row])
            slope, bend = residuals[row, 0], residuals[row, 1]
            kept, product = np.float32(1) - held, taste * load(loadings, at)
            store(sums, at, load(sums, at) + (kept * slope) * taste)
            own[at, 0] += kept * slope * slope * damping
            own[at, 1] += kept * bend
            gradient = gradient + (held * slope) * product
            curvature = curvature + (held * bend) * product * product
        store(checked, 0, load(checked, 0) + gradient)
        store(checked, 1, load(checked, 1) + curvature)
