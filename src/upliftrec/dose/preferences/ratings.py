"""What users choose to rate. In a rating log the choice is itself a sign of interest."""

from dataclasses import replace

import numpy as np

from upliftrec._native.arrays import Floats
from upliftrec.backends.als import ALS
from upliftrec.backends.factors import Factors
from upliftrec.data.catalog import Catalog
from upliftrec.data.training import Training
from upliftrec.dose.preferences.items import feature_matrix

# How many of a user's latest choices count again, and by how much. Short histories embed short.
_LATEST = {15: 0.5, 5: 1.0}
# Recommending an item does part of the choosing, the more so the more of the catalogue users try.
_LIFT_FROM_SHOWING = 3
_AVERAGE_ITEMS = 2  # A category or a feature value counts as if it had this many more.


def fit_chooser(data: Training) -> Factors:
    """Scores in proportion to the chance that a user would try an item if it were recommended.

    It factorises who rated what. A user's likes, and with times their latest, count extra.
    """
    log = replace(data.log, outcome=np.ones(len(data.log), np.float32))
    als = ALS(factors=64, regularization=15, confidence=3).fit(replace(data, log=log))
    user: Floats = (als.user + als.embed(data.log.clicked())) / 4
    if log.time is not None:
        user += sum(part * als.embed(log.latest(k).clicked()) for k, part in _LATEST.items())
    base = _LIFT_FROM_SHOWING * len(log) / (log.n_users * log.n_items)
    user, item = (
        np.pad(x, ((0, 0), (0, 1)), constant_values=last)
        for x, last in ((user, base), (als.item, 1))
    )
    return Factors(user, item, dimensions=als.item.shape[1])


def with_new_items(chooser: Factors, catalog: Catalog) -> Factors:
    """A new item is placed among the fitted ones that share its categories and features."""
    from scipy.sparse import hstack

    known, categories = len(chooser.item), catalog.categories
    if catalog.n_items == known:
        return chooser
    traits = hstack(
        [
            feature_matrix(categories.per_item(), categories.n_categories),
            feature_matrix(catalog.features, catalog.n_features),
        ],
        format="csr",
    )
    old, new, mean = traits[:known], traits[known:], chooser.item.mean(0)
    typical = old.T @ (chooser.item - mean) / (old.sum(0) + _AVERAGE_ITEMS)[:, None]
    added = mean + new @ typical / new.sum(1)[:, None]
    return replace(chooser, item=np.vstack([chooser.item, added], dtype=np.float32))
