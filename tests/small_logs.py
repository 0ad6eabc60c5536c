"""Small logs as arrays, for the tests of the numerical layers."""

import numpy as np

from upliftrec.data.catalog import Catalog, Membership
from upliftrec.data.impressions import Impressions
from upliftrec.data.ragged import Ragged, offsets
from upliftrec.data.training import Training


def ragged(rows):
    values = [value for row in rows for value in row]
    return Ragged(offsets(np.array([len(row) for row in rows], int)), np.array(values, np.int32))


def membership(rows, n_categories):
    """The categories of each item, given as lists."""
    return Membership(np.arange(len(rows), dtype=np.int32), ragged(rows), n_categories)


def tribes(n_users=60, n_items=40, n_rows=24, n_categories=4, seed=0):
    """Item i is in category i % n_categories, and user u likes category u % n_categories."""
    rng = np.random.default_rng(seed)
    category = np.arange(n_items) % n_categories
    indptr = np.arange(n_users + 1) * n_rows
    user = np.repeat(np.arange(n_users), n_rows)

    def log():
        item = rng.integers(n_items, size=len(user), dtype=np.int32)
        chance = np.where(category[item] == user % n_categories, 0.9, 0.05)
        clicks = (rng.random(len(user)) < chance).astype(np.float32)
        return Impressions(indptr, item, clicks, n_items)

    return Training(
        log(),
        Catalog.plain(Membership.single(category, n_categories)),
        user_features=ragged([[u % n_categories] for u in range(n_users)]),
        random_log=log(),
    )
