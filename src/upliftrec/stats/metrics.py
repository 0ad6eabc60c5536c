"""Metrics of lists, one value per user.

`lists` is users by n item codes, without repeats and padded with -1. `truth` has each user's
distinct relevant items. A user for whom a metric is not defined gets NaN.
"""

import numpy as np

from upliftrec._native.arrays import Bools, Floats, Ints
from upliftrec.data.catalog import Membership
from upliftrec.data.ragged import Ragged, offsets


def contains(sets: Ragged, rows: Ints, values: Ints) -> Bools:
    """Whether each value is in its row of `sets`."""
    keys = np.sort(sets.rows.astype(np.int64) << 32 | sets.values)
    wanted = rows.astype(np.int64) << 32 | values
    return np.append(keys, -2)[np.searchsorted(keys, wanted)] == wanted


def hits(lists: Ints, truth: Ragged) -> Bools:
    """Which places of the lists hold a relevant item."""
    return contains(truth, np.arange(len(lists))[:, None], lists)


def recall(lists: Ints, truth: Ragged) -> Floats:
    """The share of a user's relevant items that their list holds.

    >>> recall(np.array([[4, 2]]), Ragged.from_pairs(np.array([0, 0]), np.array([2, 3]), 1))
    array([0.5])
    """
    return _ratio(hits(lists, truth).sum(1), truth.lengths)


def ndcg(lists: Ints, truth: Ragged) -> Floats:
    """Hits discounted by log2(1 + rank), over the most that a list of this length could get."""
    gain = 1 / np.log2(np.arange(lists.shape[1]) + 2)
    ideal = np.append(0, gain.cumsum())[np.minimum(truth.lengths, len(gain))]
    return _ratio(hits(lists, truth) @ gain, ideal)


def precision(lists: Ints, truth: Ragged) -> Floats:
    """The share of the n places that hold a relevant item. An empty place is a miss."""
    return _ratio(hits(lists, truth).sum(1), lists.shape[1] * (truth.lengths > 0))


def reciprocal_rank(lists: Ints, truth: Ragged) -> Floats:
    """One over the rank of the first relevant item, or 0 if the list has none."""
    found = hits(lists, truth)
    return _ratio(found.max(1), (found.argmax(1) + 1) * (truth.lengths > 0))


def average_precision(lists: Ints, truth: Ragged) -> Floats:
    """The precision down to each hit, summed, over the most hits that n places could hold."""
    found, n = hits(lists, truth), lists.shape[1]
    return _ratio((found.cumsum(1) * found) @ (1 / np.arange(1, n + 1)), truth.lengths.clip(max=n))


def rue(lists: Ints, truth: Ragged, categories: Membership, familiar: Ragged) -> Floats:
    """Recall of unexpected items: those with any category outside the user's `familiar` ones."""
    own = categories.take(truth.values).per_item()
    strange = ~contains(familiar, truth.rows[own.rows], own.values)
    return recall(lists, _keep(truth, np.bincount(own.rows[strange], minlength=len(own)) > 0))


def rup(lists: Ints, truth: Ragged, popular: Bools) -> Floats:
    """Recall of the items that are not `popular`, a mask over all items."""
    return recall(lists, _keep(truth, ~popular[truth.values]))


def familiar_categories(clicked: Ragged, categories: Membership, top: int = 3) -> Ragged:
    """Each user's `top` most clicked categories. Ties go to the lower code."""
    user, category, clicks = _category_totals(clicked.rows, clicked.values, categories)
    order = np.lexsort((-clicks.round(9), user))
    first = np.arange(len(user)) - np.searchsorted(user, user) < top
    return Ragged.from_pairs(user[first], category[order][first], len(clicked))


def popular_items(clicked: Ragged, n_items: int, share: float = 0.1) -> Bools:
    """A mask of the most clicked `share` of all items. Ties go to the lower code."""
    clicks = np.bincount(clicked.values, minlength=n_items)
    popular = np.zeros(n_items, bool)
    popular[np.argsort(-clicks, kind="stable")[: int(n_items * share + 1e-9)]] = True
    return popular & (clicks > 0)


def category_coverage(lists: Ints, categories: Membership) -> Floats:
    """The share of all categories that a list touches."""
    user, _, _ = _category_totals(np.nonzero(lists >= 0)[0], lists[lists >= 0], categories)
    return np.bincount(user, minlength=len(lists)) / categories.n_categories


def category_entropy(lists: Ints, categories: Membership) -> Floats:
    """The entropy, in bits, of a list's category shares."""
    user, _, slots = _category_totals(np.nonzero(lists >= 0)[0], lists[lists >= 0], categories)
    share = np.minimum(slots / (lists >= 0).sum(1)[user], 1)
    return np.bincount(user, share * np.log2(1 / share), len(lists)).astype(np.float64)


def _category_totals(user: Ints, item: Ints, categories: Membership) -> tuple[Ints, Ints, Floats]:
    """The distinct pairs of user and category, in order, and how much of the items each holds."""
    own = categories.take(item).per_item()
    keys, pair = np.unique(user[own.rows].astype(np.int64) << 32 | own.values, return_inverse=True)
    totals = np.bincount(pair, 1 / own.lengths[own.rows]).astype(np.float64, copy=False)
    return keys >> 32, keys.astype(np.int32), totals


def _keep(truth: Ragged, keep: Bools) -> Ragged:
    return Ragged(offsets(keep)[truth.indptr], truth.values[keep])  # type: ignore[arg-type]


def _ratio(part: Floats | Bools, whole: Floats | Ints) -> Floats:
    return np.divide(part, whole, out=np.full(len(whole), np.nan), where=whole > 0)
