"""Ways to hold rows out. Each gives a mask of the held-out rows, so the parts never overlap."""

import numpy as np

from upliftrec._native.arrays import Array, Bools, Ints


def at_random(n_rows: int, fraction: float, seed: int = 0) -> Bools:
    """A random `fraction` of the rows."""
    return np.random.default_rng(seed).permutation(n_rows) < round(n_rows * fraction)


def by_time(time: Array, fraction: float) -> Bools:
    """The rows after one moment, chosen to hold out as near to `fraction` as ties allow.

    >>> by_time(np.array([4, 1, 3, 3, 2]), 0.5).tolist()
    [True, False, True, True, False]
    """
    moments, counts = np.unique(time, return_counts=True)
    if len(moments) < 2:
        return np.zeros(len(time), bool)
    later = len(time) - counts.cumsum()[:-1]
    return time > moments[np.abs(later - fraction * len(time)).argmin()]


def per_user(user: Ints, fraction: float, time: Array | None = None, seed: int = 0) -> Bools:
    """The last `fraction` of each user's rows, rounded down; with no `time`, a random part.

    Every user keeps a row, and one with two or more gives up at least one. Ties in time keep the
    rows' order.

    >>> per_user(np.array([0, 0, 0, 1]), 0.2, time=np.array([5, 9, 7, 1])).tolist()
    [False, True, False, False]
    """
    if time is None:
        time = np.random.default_rng(seed).permutation(len(user))
    counts = np.bincount(user)
    n_held = np.minimum(np.maximum((counts * fraction + 1e-9).astype(np.int64), 1), counts - 1)
    order = np.lexsort((time, user))
    held = np.empty(len(user), bool)
    held[order] = np.arange(len(user)) >= (counts.cumsum() - n_held)[user[order]]
    return held
