"""Cut a log into blocks of whole users, or draw a sample of them."""

from bisect import bisect_right
from itertools import pairwise

import numpy as np

from upliftrec._native.arrays import Ints
from upliftrec._native.blocks import LocalBlocks
from upliftrec.data.impressions import Impressions

_FEWEST_ROWS = 50_000
_ROWS_PER_ITEM = 25  # A block's statistics have a row per item, which its work should dwarf.
_ROWS_PER_USER = 160  # A sample's mean history is cut down to this, if there are users to fill it.


def split_users(log: Impressions) -> LocalBlocks[Impressions]:
    """Cut a log between users into blocks of about equal rows."""
    count = len(log) // max(_FEWEST_ROWS, _ROWS_PER_ITEM * log.n_items)
    count = 1 if len(log) < _FEWEST_ROWS else max(2, count + count % 2)
    cuts = np.searchsorted(log.indptr, np.arange(1, count) * len(log) // count)
    edges = np.unique([0, *cuts[cuts < np.searchsorted(log.indptr, len(log))], log.n_users])
    return LocalBlocks([log.users_between(start, stop) for start, stop in pairwise(edges)])


def choose_users(sizes: Ints, rows: int, seed: int) -> tuple[Ints, int]:
    """Random users with about `rows` rows in all, and how many of their latest each may give.

    Priors and segments are learned across users, so long histories are cut to make room for more
    of them. Nobody crowds the others out.
    """
    if sizes.sum() <= rows:
        return np.arange(len(sizes)), rows
    each = max(_ROWS_PER_USER, rows / len(sizes))
    caps = range(1, max(rows // 200, rows // len(sizes)) + 1)
    most = bisect_right(caps, each, key=lambda cap: np.minimum(sizes, cap).mean())
    order = np.random.default_rng(seed).permutation(len(sizes))
    count = np.searchsorted(np.minimum(sizes, most)[order].cumsum(), rows) + 1
    return np.sort(order[:count]), most


def latest_slates(log: Impressions, most: int) -> Impressions:
    """Each user's last `most` rows, and the rest of the slate that these begin in.

    Without slate ids, rows with one time count as a slate. A run that would more than double the
    rows is cut like any other.
    """
    first, stop = log.indptr[:-1], log.indptr[1:]
    start = np.maximum(first, stop - most)
    slate = log.time if log.slate is None else log.slate
    if slate is not None:
        edges = np.r_[0, np.flatnonzero(slate[1:] != slate[:-1]) + 1, len(log)]
        whole = np.maximum(first, edges[np.searchsorted(edges, start, "right") - 1])
        start = np.where(start - whole <= most, whole, start)
    return log.filter(np.arange(len(log)) >= start[log.user])


def sample_users(log: Impressions, rows: int, seed: int) -> Impressions:
    """The rows that `choose_users` picks, or the log itself if it is no larger."""
    if len(log) <= rows:
        return log
    users, most = choose_users(np.diff(log.indptr), rows, seed)
    return latest_slates(log.take_users(users), most)
