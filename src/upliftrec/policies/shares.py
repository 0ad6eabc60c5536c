"""Each category's share of the ranker's own list."""

import numpy as np

from upliftrec.core.arrays import Floats, Ints
from upliftrec.core.catalog import Membership
from upliftrec.core.lists import Candidates


def list_shares(candidates: Candidates, n: int) -> Floats:
    """Users by categories: the shares of each user's first `n` candidates (the paper's t₀)."""
    rows = candidates.indptr[:-1, None] + np.arange(n)
    return shares_of(np.where(rows < candidates.indptr[1:, None], rows, -1), candidates.categories)


def shares_of(lists: Ints, categories: Membership) -> Floats:
    """Users by categories, for lists that index `categories` and are padded with -1."""
    listed = lists >= 0
    own = categories.take(lists[listed]).per_item()
    entry = own.rows
    cell = np.nonzero(listed)[0][entry] * categories.n_categories + own.values
    slots = np.bincount(cell, 1 / own.lengths[entry], len(lists) * categories.n_categories)
    return slots.reshape(-1, categories.n_categories) / np.maximum(listed.sum(1), 1)[:, None]
