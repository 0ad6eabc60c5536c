"""The lists that knowing the truth allows. Both functions take a small block of users."""

import numpy as np

from upliftrec._native.arrays import Floats, Ints
from upliftrec.data.ragged import Ragged
from upliftrec.simulation import clicking
from upliftrec.simulation.truth import Truth

_SWAP_PASSES = 2


def ranker_lists(
    truth: Truth, users: Ints, day: int, clicked: Ragged, n: int
) -> tuple[Ints, Floats]:
    """The strong ranker's n best items, with its scores. It retrieves 3n, and scores those."""
    known = _open_affinities(truth, users, day, clicked)
    pool = _top(known - truth.fresh(day) if truth.settings.stale_ranker else known, 3 * n)
    score = np.where(pool < 0, -np.inf, truth.ranker_score(users, pool, day))
    order = np.argsort(-score, 1, kind="stable")[:, :n]
    return np.take_along_axis(pool, order, 1), np.take_along_axis(score, order, 1)


def best_lists(truth: Truth, users: Ints, day: int, clicked: Ragged, n: int) -> Ints:
    """Allocate slots by each item's first category, then swap items on the true objective.

    For one visit, this is exact without position bias and items in two categories.
    """
    affinity = _open_affinities(truth, users, day, clicked)
    affinity -= truth.weariness(
        users, np.broadcast_to(np.arange(affinity.shape[1]), affinity.shape), day
    )
    pool = np.full((len(users), truth.settings.categories, n), -1)
    for c in range(pool.shape[1]):
        members = np.flatnonzero(truth.first == c)
        top = _top(affinity[:, members], n)
        pool[:, c, : top.shape[1]] = np.where(top < 0, -1, members[top])
    liking = np.where(pool < 0, -np.inf, affinity[np.arange(len(users))[:, None, None], pool])
    worth = _worth(truth, users, liking)
    lists = _fill(truth, users, pool, worth, day)
    if truth.settings.monotony:
        # The best list either keeps every category within the limit, or pays the penalty.
        penalty = truth.monotony(np.arange(n + 1)[:, None] / n)[:, 0]
        within = _fill(truth, users, pool, np.where(penalty > 0, -np.inf, worth), day)
        worth = _worth(truth, users, liking - truth.settings.monotony)
        over = _fill(truth, users, pool, worth, day)
        gain = (truth.clicks(users, within, day) - truth.clicks(users, over, day)).sum(1)
        lists = np.where(gain[:, None] > 0, within, over)
    if truth.settings.overlap or truth.settings.position_bias:
        for _ in range(_SWAP_PASSES):
            for c in range(pool.shape[1]):
                lists = _swap_in(truth, users, lists, pool[:, c], day)
    return lists


def _fill(truth: Truth, users: Ints, pool: Ints, worth: Floats, day: int) -> Ints:
    n = pool.shape[2]
    chosen = np.where(np.arange(n) < best_slots(worth)[:, :, None], pool, -1)
    return _best_first(truth, users, -np.sort(-chosen.reshape(len(users), -1))[:, :n], day)


def _open_affinities(truth: Truth, users: Ints, day: int, clicked: Ragged) -> Floats:
    affinity = truth.affinities(users, day)
    affinity[:, ~truth.available(day)] = -np.inf
    affinity[clicked.rows, clicked.values] = -np.inf
    return affinity


def _top(values: Floats, n: int) -> Ints:
    """Each row's n best columns, best first, with -1 for those that are ruled out."""
    n = min(n, values.shape[1])
    top = np.argpartition(values, -n, 1)[:, -n:]
    top = np.take_along_axis(top, np.argsort(-np.take_along_axis(values, top, 1), 1), 1)
    return np.where(np.take_along_axis(values, top, 1) == -np.inf, -1, top)


def _worth(truth: Truth, users: Ints, liking: Floats) -> Floats:
    """The worth of each category's best k items, for k from 0 to n."""
    n_users, n_categories, n = liking.shape
    worth = np.zeros((n_users, n_categories, n + 1))
    for k in range(1, n + 1):
        dose = truth.log_dose(users, np.full((n_users, n_categories), k / n), n)
        worth[:, :, k] = clicking.worth(truth.settings, liking[:, :, :k] + dose[:, :, None])
    worth[:, :, 1:] -= n * np.cumsum(liking == -np.inf, 2)  # An empty slot is a last resort.
    return worth


def best_slots(worth: Floats) -> Ints:
    """The n slots' best split, by dynamic programming. `worth` is users by categories by n + 1."""
    n_users, n_categories, n = len(worth), worth.shape[1], worth.shape[2] - 1
    best = np.tile(np.where(np.arange(n + 1), -np.inf, 0), (n_users, 1))
    choice = np.zeros(worth.shape, int)
    for c in range(n_categories):
        before = best.copy()
        for k in range(1, n + 1):
            option = before[:, :-k] + worth[:, c, k, None]
            choice[:, c, k:][option > best[:, k:]] = k
            np.maximum(best[:, k:], option, out=best[:, k:])
    slots, left = np.zeros((n_users, n_categories), int), np.full(n_users, n)
    for c in reversed(range(n_categories)):
        slots[:, c] = choice[np.arange(n_users), c, left]
        left -= slots[:, c]
    return slots


def _best_first(truth: Truth, users: Ints, lists: Ints, day: int) -> Ints:
    key = np.where(lists < 0, np.inf, -truth.appeal(users, lists, day))
    return np.take_along_axis(lists, np.argsort(key, 1), 1)


def _swap_in(truth: Truth, users: Ints, lists: Ints, pool: Ints, day: int) -> Ints:
    """Try the pool's best unused item in each slot, and keep the best list."""
    n_users, n = lists.shape
    unused = (pool >= 0) & (pool[:, :, None] != lists[:, None, :]).all(2)
    spare = pool[np.arange(n_users), unused.argmax(1)]
    swap = np.eye(n + 1, n, -1, dtype=bool) & unused.any(1)[:, None, None]
    trials = np.where(swap, spare[:, None, None], lists[:, None, :]).reshape(-1, n)
    owners = np.repeat(users, n + 1)
    trials = _best_first(truth, owners, trials, day)
    clicks = truth.clicks(owners, trials, day).sum(1).reshape(n_users, n + 1)
    return trials.reshape(n_users, n + 1, n)[np.arange(n_users), clicks.argmax(1)]
