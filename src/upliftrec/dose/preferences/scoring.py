"""Predict outcomes, before the dose, for someone else's candidates."""

import numpy as np

from upliftrec._native.arrays import Floats, Int, Ints, Real
from upliftrec._native.jit import kernel, step
from upliftrec._native.simd import WIDTH, load, store, total
from upliftrec._native.sort import best_first, workspace
from upliftrec.data.catalog import Membership
from upliftrec.data.lists import Candidates
from upliftrec.dose.preferences.model import Response
from upliftrec.dose.preferences.users import LEVEL, VARIANCE, Users, expected_level, fast_exp


def predict(
    response: Response, people: Users, users: Ints, candidates: Candidates, group: Ints,
    borrow: float | None = None, decline: float = 0.0,
) -> Floats:  # fmt: skip
    """Each row's expected outcome. With `borrow`, a user's j-th row gets their j-th highest.

    A ranker may know what we do not, which would spread its candidates further apart than we
    predict. They are spread by `borrow` times our own uncertainty as well, and their log-odds fall
    by at least `decline` times the log of the rank.
    """
    sets = candidates.categories
    return _predict(
        users, candidates.indptr, candidates.item, sets.set_of, sets.sets.indptr, sets.sets.values,
        group, people.interest, people.taste, response.vectors, response.taste_scale,
        response.bounded, borrow is not None, borrow or 0.0, decline,
    )  # fmt: skip


def shifted(rates: Floats, shift: Floats, bounded: bool) -> Floats:
    """The rates with `shift` added on the scale of the link. One with no entries adds nothing.

    >>> shifted(np.array([0.5]), np.log([3.0]), True).round(2).tolist()
    [0.75]
    """
    if not len(shift):
        return rates
    scaled = rates * np.exp(shift)
    return scaled / (1 - rates + scaled) if bounded else scaled


def row_means(table: Floats, indptr: Ints, categories: Membership, group: Ints) -> Floats:
    """For each row, the mean over its groups of its user's row of `table`."""
    sets, table = categories.sets, np.ascontiguousarray(table, float)
    return _row_means(table, indptr, categories.set_of, sets.indptr, sets.values, group)


@kernel
def _row_means(
    table: Floats, indptr: Ints, set_of: Ints, set_ptr: Ints, members: Ints, group: Ints
) -> Floats:
    means = np.zeros(len(set_of))
    for user in range(len(table)):
        usual = table[user].mean()  # For categories added since the fit.
        for row in range(indptr[user], indptr[user + 1]):
            low, high = set_ptr[set_of[row]], set_ptr[set_of[row] + 1]
            for j in range(low, high):
                g = group[members[j]]
                means[row] += (table[user, g] if g < table.shape[1] else usual) / (high - low)
    return means


@step
def prepare_user(
    interest: Floats, taste: Floats, user: Int, taste_scale: float, bounded: bool,
    level: Floats, liking: Floats,
) -> None:  # fmt: skip
    """Fill in a user's levels, with their mean last for new categories, and their scaled taste."""
    user = user % len(interest)
    n, mean = interest.shape[2], 0.0
    for c in range(n):
        level[c] = expected_level(interest[user, LEVEL, c], interest[user, VARIANCE, c], bounded)
        mean += level[c] / n
    level[n] = mean
    store(liking, 0, taste_scale * load(taste, 2 * user))
    liking[0] = 1


@step
def rate(eta: float, bounded: bool) -> float:
    odds = fast_exp(eta)
    return np.float64(odds) / (1 + np.float64(odds)) if bounded else np.float64(odds)


@kernel
def _predict(
    users: Ints, indptr: Ints, item: Ints, set_of: Ints, set_ptr: Ints, members: Ints, group: Ints,
    interest: Floats, taste: Floats, vectors: Floats, taste_scale: float, bounded: bool,
    borrow: bool, credit: float, decline: float,
) -> Floats:  # fmt: skip
    n, unknown, longest = interest.shape[2], len(vectors) - 1, 0
    for user in range(len(users)):
        longest = max(longest, indptr[user + 1] - indptr[user])
    level, liking = np.empty(n + 1, np.float32), np.empty(WIDTH, np.float32)
    eta, rates = np.empty(longest), np.empty(len(item))
    no_ties, work = np.empty(0, np.int64), workspace(longest)
    for user in range(len(users)):
        prepare_user(interest, taste, np.int64(users[user]), taste_scale, bounded, level, liking)
        first, count, lanes = indptr[user], indptr[user + 1] - indptr[user], load(liking, 0)
        unsure = np.float32(0)
        for k in range(count):
            low, high = set_ptr[set_of[first + k]], set_ptr[set_of[first + k] + 1]
            base = np.float32(0)
            for j in range(low, high):
                base += level[min(group[members[j]], n)]
            code = item[first + k] if 0 <= item[first + k] < unknown else unknown
            eta[k] = base / np.float32(high - low) + total(lanes * load(vectors, 2 * code))
            unsure += vectors[code, 1, 0]
        order = best_first(eta[: count if borrow else 0], no_ties, work)
        if not (borrow and count):
            for k in range(count):
                rates[first + k] = rate(eta[k], bounded)
            continue
        variance = credit * (unsure / count + interest[users[user], VARIANCE].mean())
        middle, last, lower = eta[order[count // 2]], np.inf, 0.0
        own = rates[first : first + count]
        for k in range(count):
            own[k] = eta[np.uint64(order[k])] - middle
        for k in range(count):  # Kept apart from the loops around it, so that it vectorises.
            # Tukey's approximation to the normal quantile of this rank, from square roots alone.
            above = np.float32((k + 0.5) / count)
            quantile = 5.4 * (_eighth_root(1 - above) - _eighth_root(above))
            apart = np.sqrt(own[k] ** 2 + variance * quantile**2)
            own[k], eta[k] = middle + (apart if k < count // 2 else -apart), decline / (k + 0.5)
        for k in range(count if decline else 0):
            lower += max(eta[k] - (last - own[k]), 0)
            own[k], last = own[k] - lower, own[k]
        for k in range(count):
            own[k] = rate(own[k], bounded)
    return rates


@step
def _eighth_root(x: Real) -> float:
    return np.sqrt(np.sqrt(np.sqrt(np.float32(x))))
