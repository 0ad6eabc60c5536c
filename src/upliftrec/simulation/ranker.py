"""An ordinary ranker: it scores a fresh random pool on each visit, and shows the best."""

import numpy as np
import polars as pl

from upliftrec._native.arrays import Floats, Ints
from upliftrec.simulation.draws import Draw
from upliftrec.simulation.truth import Truth

_HALF_LIFE = 1.5
"""The gaps between visits after which a click counts half."""


def ranked_pool(truth: Truth, users: Ints, day: int, recent: Floats | None) -> tuple[Ints, Floats]:
    """Each user's pool for the day, best first, and its scores."""
    pool = _pool(truth, users, day)
    score = scores(truth, users, pool, day, recent)
    order = np.argsort(-score, 1)
    return np.take_along_axis(pool, order, 1), np.take_along_axis(score, order, 1)


def scores(truth: Truth, users: Ints, items: Ints, day: int, recent: Floats | None) -> Floats:
    """The true appeal before the dose, less the interests that the ranker is blind to, plus its
    error and its reaction. `recent` is users by categories: a fading count of clicks.
    """
    s = truth.settings
    bias = -truth.interest(users, day) * truth.blind[users]
    if recent is not None:
        bias += s.reaction * np.log1p(recent)
    belief = truth.known_affinity(users, items, day) + truth.both(bias, items)
    belief = belief + truth.error(users, items)
    return truth.rate(belief) if s.probabilities else belief


def fading(truth: Truth) -> float:
    """What a click still counts for on the next day."""
    return 0.5 ** (1 / (_HALF_LIFE * truth.settings.visit_gap))


def recent_clicks(truth: Truth, users: Ints, day: int, clicks: pl.DataFrame) -> Floats:
    """`recent` for ascending `users`, from the `user_id`, `item_id` and `day` of clicks."""
    mine = pl.col("user_id").cast(pl.Int64).is_in(pl.Series(users, dtype=pl.Int64).implode())
    user, item, then = clicks.filter(mine, pl.col("day") < day).select("user_id", "item_id", "day")
    recent = np.zeros((len(users), truth.settings.categories))
    row, weight = np.searchsorted(users, user), fading(truth) ** (day - then.to_numpy())
    for category in (truth.first, truth.second):
        np.add.at(recent, (row, category[item.to_numpy()]), weight / 2)
    return recent


def _pool(truth: Truth, users: Ints, day: int) -> Ints:
    """The day's items are shuffled into heaps, and a user gets one of each: none comes twice."""
    s, items = truth.settings, np.flatnonzero(truth.available(day))
    items = items[np.argsort(Draw.SHUFFLE.uniform(s.seed, day, items)[:, 0])]
    size = min(s.pool, len(items))
    edges = np.arange(size + 1) * len(items) // size
    within = Draw.POOL.uniform(s.seed, day, users, size) * np.diff(edges)
    return items[edges[:-1] + within.astype(int)]
