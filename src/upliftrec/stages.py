"""The paper's stages as array functions, for ready-made embeddings, samples and groups.

Users, items and groups are row numbers here, never ids.
"""

import numpy as np

from upliftrec._native.arrays import Floats, Ints
from upliftrec.data.catalog import Membership
from upliftrec.data.lists import Candidates, list_shares
from upliftrec.data.ragged import Ragged, offsets
from upliftrec.errors import InputError
from upliftrec.methods.groups import cluster
from upliftrec.paper import AdrfSettings, MtefSettings, PaperStages
from upliftrec.paper.adrf import Curves, adrf
from upliftrec.paper.knapsack import best_slots, fill_slots
from upliftrec.paper.mtef import marginal_effects, mtef_lists
from upliftrec.paper.propensity import discretize, propensity
from upliftrec.paper.samples import Samples, cut_trails, make_samples
from upliftrec.stats.metrics import ndcg, recall, rue, rup

__all__ = [
    "AdrfSettings",
    "Candidates",
    "Curves",
    "Membership",
    "MtefSettings",
    "PaperStages",
    "Ragged",
    "Samples",
    "adrf",
    "best_slots",
    "cluster",
    "cut_trails",
    "discretize",
    "fill_slots",
    "list_shares",
    "make_candidates",
    "make_samples",
    "marginal_effects",
    "mtef_lists",
    "ndcg",
    "propensity",
    "recall",
    "rue",
    "rup",
]


def make_candidates(items: Ints, scores: Floats, item_group: Ints) -> Candidates:
    """Candidates from two tables of users by candidates, in any order, and each item's group.

    >>> make_candidates([[0, 1]], [[0.2, 0.7]], [0, 0]).item.tolist()
    [1, 0]
    """
    items, scores = np.asarray(items), np.asarray(scores, np.float64)
    item_group = np.asarray(item_group)
    if items.ndim != 2 or items.shape != scores.shape or item_group.min() < 0:
        raise InputError(
            f"The items have shape {items.shape} and the scores {scores.shape}. "
            "Give both as users by candidates, and number the groups from 0."
        )
    wrong = ~np.isfinite(scores) | (items < 0) | (items >= len(item_group))
    if wrong.any():
        row, column = np.argwhere(wrong)[0]
        raise InputError(
            f"Row {row} has item {items[row, column]} with score {scores[row, column]}. "
            f"Give finite scores, and items from 0 to {len(item_group) - 1}."
        )
    order = np.argsort(-scores, axis=1, kind="stable")
    item = np.take_along_axis(items, order, 1).ravel().astype(np.int32)
    return Candidates(
        offsets(np.full(len(items), items.shape[1])),
        item,
        np.take_along_axis(scores, order, 1).ravel(),
        Membership.single(item_group[item], int(item_group.max()) + 1),
    )
