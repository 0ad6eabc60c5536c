"""One pass over a block of users: a variational Newton step for each, and sums for the items."""

from typing import NamedTuple

import numpy as np

from upliftrec._native.arrays import Floats, Ints, Real
from upliftrec._native.jit import kernel, step
from upliftrec._native.simd import WIDTH, load, store, total
from upliftrec.dose.preferences.interest import condition
from upliftrec.dose.preferences.users import (
    EVIDENCE,
    LEVEL,
    PRECISION,
    TASTE,
    TASTE_PRECISION,
    VARIANCE,
    Rows,
    expected_level,
    fast_exp,
)

TASTE_PART = 2
"""Of the parts of a prediction on held-out rows, after a constant and the level."""
_LONGEST_STEP = 1.5
_LEVELS, _MOVED, _SLOPES, _BENDS = range(4)
"""Rows of a user's scratch table, which has a lane for each category."""


class Totals(NamedTuple):
    """What one pass adds up for the shared state."""

    items: Floats
    """Items by 3 by `WIDTH`: gradient, curvature, and curvature due to uncertain tastes."""
    fit: Floats
    """The weight of the rows, and their weighted squared Pearson residuals."""
    held_out: Floats
    """Curvature between the parts of a prediction on held-out rows, then the gradient."""


@kernel
def update_users(
    rows: Rows, set_of: Ints, set_ptr: Ints, members: Ints, vectors: Floats, rank: int,
    prior: Floats, by_band: Floats, bounded: bool, noise: float, hold_out: bool, steps: int,
    interest: Floats, taste: Floats, segment: Ints, band: Ints, earlier: Floats,
    earlier_taste: Floats, totals: Totals, residuals: Floats,
) -> None:  # fmt: skip
    """Take `steps` steps for each user in place, and add the last to `totals` if it has items.

    `vectors` is items by 2 by `WIDTH`: means and variances. `earlier` and `earlier_taste` are the
    users' states from older rows, or are empty.
    """
    indptr, item, outcome, multiplier, weight, held_out, offset = rows
    n, width = interest.shape[2], prior.shape[1] - WIDTH
    # Sets as dense rows of portions, so that the loops over rows have no branch to mispredict.
    portions = np.zeros((len(set_ptr) - 1, width), np.float32)
    for s in range(len(portions)):
        for j in range(set_ptr[s], set_ptr[s + 1]):
            portions[s, members[j]] += 1 / (set_ptr[s + 1] - set_ptr[s])
    longest = 0
    for user in range(len(indptr) - 1):
        longest = max(longest, indptr[user + 1] - indptr[user])
    per_row, which = np.empty((4, longest), np.float32), np.empty(longest, np.int32)
    scratch, work = np.zeros((4, width), np.float32), np.empty(prior.shape, np.float32)
    system = np.empty((WIDTH + 2, WIDTH), np.float32)

    for user in range(len(indptr) - 1):
        first, last = indptr[user], indptr[user + 1]
        count, mine, items = last - first, interest[user], item[first:last]
        base, personal = per_row[0, :count], per_row[1, :count]
        slope, bend = per_row[2, :count], per_row[3, :count]
        news = not len(earlier)
        for k in range(0 if news else count):
            news |= weight[first + k] > 0
        for turn in range(steps if news else 0):
            report = turn == steps - 1 and len(totals.items) > 0
            for c in range(n):
                scratch[_LEVELS, c] = expected_level(mine[LEVEL, c], mine[VARIANCE, c], bounded)
            before = load(taste, 2 * user)
            _predict(items, set_of, portions, scratch, vectors, before, which, base, personal)
            for k in range(count if len(offset) else 0):
                base[k] += offset[first + k]
            counted, squares = _link(
                base, personal, multiplier[first:last], outcome[first:last], weight[first:last],
                bounded, noise, slope, bend,
            )  # fmt: skip
            for k in range(count if len(residuals) else 0):
                residuals[first + k, 0], residuals[first + k, 1] = slope[k], bend[k]
            for k in range(count if hold_out else 0):
                if held_out[first + k]:
                    liked = personal[k] - vectors[items[k], 0, 0]
                    _score(totals.held_out, base[k], liked, report * slope[k], report * bend[k])
                    slope[k] = bend[k] = 0

            _gather_evidence(which, weight[first:last], slope, bend, portions, scratch)
            for c in range(n):
                mine[PRECISION, c] = scratch[_BENDS, c]
                mine[EVIDENCE, c] = scratch[_SLOPES, c] + scratch[_BENDS, c] * mine[LEVEL, c]
                if len(earlier):
                    mine[PRECISION, c] += earlier[user, PRECISION, c]
                    mine[EVIDENCE, c] += earlier[user, EVIDENCE, c]
            segment[user] = condition(
                prior, by_band, band[user], mine[PRECISION], mine[EVIDENCE], work
            )
            _update_levels(work, bounded, mine, scratch)
            if rank or report:
                _follow_levels(which, bend, portions, scratch, slope)
                _update_taste(items, slope, bend, vectors, rank, taste, earlier_taste, user, system)
            if report:
                totals.fit[0] += counted
                totals.fit[1] += squares
                after = load(taste, 2 * user)
                _add_to_items(
                    items, slope, bend, vectors, rank, before, after, system, totals.items
                )


@kernel
def curvature_along(
    rows: Rows, hold_out: bool, residuals: Floats, taste: Floats, change: Floats
) -> Floats:
    """Each item's curvature along its row of `change`, from the residuals of the last pass."""
    indptr, item, _, _, _, held_out, _ = rows
    sums = np.zeros(len(change), np.float32)
    for user in range(len(taste)):
        liking = load(taste, 2 * user)
        for row in range(np.uint64(indptr[user]), np.uint64(indptr[user + 1])):
            moved = total(liking * load(change, item[row]))
            kept = np.float32(not (hold_out & held_out[row]))
            sums[np.uint32(item[row])] += kept * residuals[row, 1] * moved * moved
    return sums


@step
def _predict(
    items: Ints, set_of: Ints, portions: Floats, scratch: Floats, vectors: Floats, liking: Floats,
    which: Ints, base: Floats, personal: Floats,
) -> None:  # fmt: skip
    runs = portions.shape[1] // WIDTH
    for k in range(len(items)):
        which[k] = at = set_of[np.uint32(items[k])]
        level = load(portions, at * runs) * load(scratch, _LEVELS * runs)
        for run in range(1, runs):
            level = level + load(portions, at * runs + run) * load(scratch, _LEVELS * runs + run)
        base[k], personal[k] = total(level), total(liking * load(vectors, 2 * items[k]))


@step
def _link(
    base: Floats, personal: Floats, multiplier: Floats, outcome: Floats, weight: Floats,
    bounded: bool, noise: float, slope: Floats, bend: Floats,
) -> tuple[Real, Real]:  # fmt: skip
    """The slope and expected curvature of each row's log-likelihood, and `Totals.fit`."""
    one, tiny, scale = np.float32(1), np.float32(1e-20), np.float32(1 / noise)
    counted = squares = np.float32(0)
    for k in range(len(base)):
        odds = fast_exp(base[k] + personal[k])
        missed = one / (one + odds) if bounded else one
        mean = (min(multiplier[k], one) if bounded else multiplier[k]) * odds * missed
        lean = missed / (np.float32(1.000001) - mean) if bounded else one
        g, h = (outcome[k] - mean) * lean, mean * missed * lean + tiny
        counts = one if weight[k] > 0 else np.float32(0)
        # A large reward raises its own fitted mean, so dividing by that would understate the noise.
        part = counts if bounded else counts * h
        counted, squares = counted + part, squares + part * g * g / h
        slope[k], bend[k] = counts * scale * g, counts * scale * h
    return counted, squares


@step
def _score(sums: Floats, level: float, taste: float, slope: float, bend: float) -> None:
    parts = (1.0, np.float64(level), np.float64(taste))
    for a in range(3):
        sums[3, a] += slope * parts[a]
        for b in range(3):
            sums[a, b] += bend * parts[a] * parts[b]


@step
def _gather_evidence(
    which: Ints, weight: Floats, slope: Floats, bend: Floats, portions: Floats, scratch: Floats
) -> None:
    """Sum the rows by category. Splitting curvature by portion keeps a step from overshooting."""
    runs = portions.shape[1] // WIDTH
    for run in range(runs):
        slopes = bends = load(portions, 0) * 0.0
        for k in range(len(slope)):
            portion = weight[k] * load(portions, which[k] * runs + run)
            slopes, bends = slopes + slope[k] * portion, bends + bend[k] * portion
        store(scratch, _SLOPES * runs + run, slopes)
        store(scratch, _BENDS * runs + run, bends)


@step
def _update_levels(work: Floats, bounded: bool, mine: Floats, scratch: Floats) -> None:
    n, runs = mine.shape[1], work.shape[1] // WIDTH
    chances = load(work, n * runs)
    for c in range(n):
        means = load(work, c * runs)
        mean = total(chances * means)
        between = total(chances * (means - mean) * (means - mean))
        mine[VARIANCE, c] = max(work[c, WIDTH + c], 0) + between
        mine[LEVEL, c] += min(max(mean - mine[LEVEL, c], -_LONGEST_STEP), _LONGEST_STEP)
    for c in range(n):
        level = expected_level(mine[LEVEL, c], mine[VARIANCE, c], bounded)
        scratch[_MOVED, c] = level - scratch[_LEVELS, c]


@step
def _follow_levels(
    which: Ints, bend: Floats, portions: Floats, scratch: Floats, slope: Floats
) -> None:
    """Take from the slopes what the levels' step has already explained."""
    runs = portions.shape[1] // WIDTH
    for k in range(len(slope)):
        moved = load(portions, which[k] * runs) * load(scratch, _MOVED * runs)
        for run in range(1, runs):
            moved = moved + load(portions, which[k] * runs + run) * load(
                scratch, _MOVED * runs + run
            )
        slope[k] -= bend[k] * total(moved)


@step
def _update_taste(
    items: Ints, slope: Floats, bend: Floats, vectors: Floats, rank: int, taste: Floats,
    earlier: Floats, user: int, system: Floats,
) -> None:  # fmt: skip
    """One Newton step under a standard normal prior. Leaves the covariance in `system`."""
    for a in range(WIDTH + 2):
        store(system, a, 0.0)
    if rank == 0:
        return
    gradient = blur = load(system, 0)
    for k in range(len(items)):
        vector = load(vectors, 2 * items[k])
        gradient = gradient + slope[k] * vector
        blur = blur + bend[k] * load(vectors, 2 * items[k] + 1)
        weighted = bend[k] * vector
        for a in range(1, rank + 1):
            store(system, a, load(system, a) + vectors[np.uint32(items[k]), 0, a] * weighted)
    store(system, WIDTH, gradient)
    store(system, WIDTH + 1, blur)
    for a in range(1, rank + 1):
        precision = 1 + system[WIDTH + 1, a]
        if len(earlier):
            precision += earlier[user, TASTE_PRECISION, a]
            system[WIDTH, a] += (1 + earlier[user, TASTE_PRECISION, a]) * earlier[user, TASTE, a]
        system[WIDTH, a] -= precision * taste[user, TASTE, a]
        system[a, a] += precision
        system[a, 0] = 0
        taste[user, TASTE_PRECISION, a] = system[a, a] - 1

    for a in range(1, rank + 1):  # Gauss-Jordan inversion in place.
        pivot = np.float32(1) / system[a, a]
        row = pivot * load(system, a)
        for b in range(1, rank + 1):
            factor = system[b, a]
            store(system, b, load(system, b) - factor * row)
            system[b, a] = -factor * pivot
        store(system, a, row)
        system[a, a] = pivot
    change = load(system, 0)
    for a in range(1, rank + 1):
        change = change + system[WIDTH, a] * load(system, a)
    size = np.sqrt(total(change * change))
    store(taste, 2 * user, load(taste, 2 * user) + change * (1 / max(1, size / 3)))


@step
def _add_to_items(
    items: Ints, slope: Floats, bend: Floats, vectors: Floats, rank: int, before: Floats,
    after: Floats, covariance: Floats, sums: Floats,
) -> None:  # fmt: skip
    store(covariance, WIDTH, 0.0)
    for a in range(1, rank + 1):
        covariance[WIDTH, a] = covariance[a, a]
    change, square, unsure = after - before, after * after, load(covariance, WIDTH)
    for k in range(len(items)):
        at, left = items[k], slope[k]
        if rank:
            left -= bend[k] * total(change * load(vectors, 2 * at))
            store(sums, 3 * at + 2, load(sums, 3 * at + 2) + bend[k] * unsure)
        store(sums, 3 * at, load(sums, 3 * at) + left * after)
        store(sums, 3 * at + 1, load(sums, 3 * at + 1) + bend[k] * square)
