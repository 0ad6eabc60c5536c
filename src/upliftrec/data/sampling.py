"""Cut a log into blocks of whole users, or draw a sample of them."""

from itertools import pairwise

import numpy as np

from upliftrec._native.arrays import Ints
from upliftrec._native.blocks import LocalBlocks
from upliftrec.data.impressions import Impressions

_FEWEST_ROWS = 50_000
_ROWS_PER_ITEM = 25  # A block's statistics have a row per item, which its work should dwarf.


def split_users(log: Impressions) -> LocalBlocks[Impressions]:
    """Cut a log between users into blocks of about equal rows."""
    count = len(log) // max(_FEWEST_ROWS, _ROWS_PER_ITEM * log.n_items)
    count = 1 if len(log) < _FEWEST_ROWS else max(2, count + count % 2)
    cuts = np.searchsorted(log.indptr, np.arange(1, count) * len(log) // count)
    edges = np.unique([0, *cuts[cuts < np.searchsorted(log.indptr, len(log))], log.n_users])
    return LocalBlocks([log.users_between(start, stop) for start, stop in pairwise(edges)])


def choose_users(sizes: Ints, rows: int, seed: int) -> tuple[Ints, int]:
    """Random users with about `rows` rows in all, and the most rows that each may give.

    A very active user gives only their latest rows, so that nobody crowds the others out.
    """
    if sizes.sum() <= rows:
        return np.arange(len(sizes)), rows
    most = max(rows // 200, rows // len(sizes))
    order = np.random.default_rng(seed).permutation(len(sizes))
    count = np.searchsorted(np.minimum(sizes, most)[order].cumsum(), rows) + 1
    return np.sort(order[:count]), most


def sample_users(log: Impressions, rows: int, seed: int) -> Impressions:
    """The rows that `choose_users` picks, or the log itself if it is no larger."""
    if len(log) <= rows:
        return log
    users, most = choose_users(np.diff(log.indptr), rows, seed)
    return log.take_users(users).latest(most)
